"""The patch family. Pickled kernels name its descriptor and family class by this package."""

from algorithms.families.patch.descriptor import Patch
from algorithms.families.patch.family import PatchBuilder, PatchFamily

__all__ = ["Patch", "PatchBuilder", "PatchFamily"]

"""The mma family. Pickled kernels name its descriptor and family class by this package."""

from algorithms.families.mma.descriptor import Mma
from algorithms.families.mma.family import MmaBuilder, MmaFamily

__all__ = ["Mma", "MmaBuilder", "MmaFamily"]

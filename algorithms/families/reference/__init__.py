"""The reference family. Pickled kernels name its descriptor and family class by this package."""

from algorithms.families.reference.descriptor import Reference
from algorithms.families.reference.family import ReferenceBuilder, ReferenceFamily

__all__ = ["Reference", "ReferenceBuilder", "ReferenceFamily"]

"""The portable family. Pickled kernels name its descriptor and family class by this package."""

from algorithms.families.portable.descriptor import Portable
from algorithms.families.portable.family import PortableBuilder, PortableFamily

__all__ = ["Portable", "PortableBuilder", "PortableFamily"]

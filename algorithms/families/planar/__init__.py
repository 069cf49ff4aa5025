"""The planar family. Pickled kernels name its descriptor and family class by this package."""

from algorithms.families.planar.descriptor import Planar
from algorithms.families.planar.family import PlanarBuilder, PlanarFamily

__all__ = ["Planar", "PlanarBuilder", "PlanarFamily"]

"""The vector family. Pickled kernels name its descriptor and family class by this package."""

from algorithms.families.vector.descriptor import Vector
from algorithms.families.vector.family import VectorBuilder, VectorFamily

__all__ = ["Vector", "VectorBuilder", "VectorFamily"]

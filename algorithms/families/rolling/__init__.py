"""The rolling family. Pickled kernels name its descriptor and family class by this package."""

from algorithms.families.rolling.descriptor import Rolling
from algorithms.families.rolling.family import RollingBuilder, RollingFamily

__all__ = ["Rolling", "RollingBuilder", "RollingFamily"]

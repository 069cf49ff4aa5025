"""The direct family. Pickled kernels name its descriptor and family class by this package."""

from algorithms.families.direct.descriptor import Direct
from algorithms.families.direct.family import DirectBuilder, DirectFamily

__all__ = ["Direct", "DirectBuilder", "DirectFamily"]

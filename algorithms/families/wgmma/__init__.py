"""The wgmma family. Pickled kernels name its descriptor and family class by this package."""

from algorithms.families.wgmma.descriptor import Wgmma
from algorithms.families.wgmma.family import WgmmaBuilder, WgmmaFamily

__all__ = ["Wgmma", "WgmmaBuilder", "WgmmaFamily"]

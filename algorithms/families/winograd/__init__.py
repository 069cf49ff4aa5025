"""The Winograd family. Pickled kernels name its descriptor and family class by this package."""

from algorithms.families.winograd.descriptor import Winograd
from algorithms.families.winograd.family import WinogradBuilder, WinogradFamily

__all__ = ["Winograd", "WinogradBuilder", "WinogradFamily"]

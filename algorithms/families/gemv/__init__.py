"""The matrix-vector family."""

from algorithms.families.gemv.descriptor import Gemv
from algorithms.families.gemv.family import GemvBuilder, GemvFamily

__all__ = ["Gemv", "GemvBuilder", "GemvFamily"]

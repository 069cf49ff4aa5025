"""The ATen operators that tilewright serves. Importing a module registers its lowerings."""

from tilewright.torch.compiler.lowerings import (
    contractions,
    copies,
    normalization,
    pointwise,
    reductions,
    training,
    views,
)

__all__ = [
    "contractions",
    "copies",
    "normalization",
    "pointwise",
    "reductions",
    "training",
    "views",
]

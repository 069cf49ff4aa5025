"""Sample problems, for questions about a kernel that come without a problem."""

from algorithms import AnyProblem, ConvProblem, Operation, Problem
from algorithms.typed.kernel import KernelClass

# The input channels, the output channels and the groups.
_CHANNEL_COUNTS = (768, 768, 1), (768, 768, 768), (16, 16, 1), (4, 16, 1), (64, 64, 16), (8, 8, 8)


def make_sample_problems(kernel: KernelClass) -> list[AnyProblem]:
    """Problems that cover the specializations, so that nearly every kernel supports one."""
    if kernel.traits.operation is Operation.GEMM:
        return [Problem(size, size, size) for size in (3072, 256)]
    rank = kernel.traits.spatial_dim
    return [
        ConvProblem.sized(3, c, k, [16] * rank, [taps] * rank, padding="same", groups=groups)
        for c, k, groups in _CHANNEL_COUNTS
        for taps in (3, 1)
    ]

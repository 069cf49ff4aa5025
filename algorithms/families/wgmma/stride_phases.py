"""Strided backward data as one GEMM, whose tiles skip the filter taps that their phase lacks.

The stride phases are axes of n. Along each spatial axis whose phases have unequal tap counts, the
weights have a window whose coordinate is the filter's tap. Every tap is in exactly one phase.
"""

import math

from algorithms.contraction import AxisKind, Contraction, Window


def can_skip_taps(contraction: Contraction, tile_n: int, k_step: int) -> bool:
    """Whether each tile lies in one stride phase, and each k step in one tap."""
    *outer_axes, n_channel = contraction.n
    k_channel, windows = contraction.k[-1], _get_tap_windows(contraction)
    return (
        any(axis.kind is AxisKind.PHASE for axis in outer_axes)
        and n_channel.extent % tile_n == k_channel.extent % k_step == 0
        and bool(windows)
        and not any(w.get_step(n_channel) or w.get_step(k_channel) for w in windows)
    )


def get_executed_step_fraction(contraction: Contraction) -> float:
    """The fraction of the k steps that are not skipped, averaged over the phases."""
    axes = (*contraction.n, *contraction.k)
    return math.prod(
        window.limit / math.prod(axis.extent for axis in axes if window.get_step(axis))
        for window in _get_tap_windows(contraction)
    )


def has_empty_phase(contraction: Contraction) -> bool:
    """Whether some phase has no tap, because a stride exceeds the filter's size."""
    return any(
        window.get_step(phase) and phase.extent > window.limit
        for window in _get_tap_windows(contraction)
        for phase in contraction.n
    )


def _get_tap_windows(contraction: Contraction) -> list[Window]:
    return [window for window in contraction.b.windows if not window.is_tail]

"""How a problem is profiled: the settings that a command line gives beside its sizes."""

from collections.abc import Sequence
from enum import IntEnum

import attrs

from algorithms.geometry import parse_integer

MAX_CALLS = 1_000_000

# The split-K counts that CK's profiler tries for a count of 0 or less.
GEMM_SPLITS = 1, 2, 4, 8, 12, 16, 19, 20, 32, 38
CONV_SPLITS = 1, 2, 4, 8, 16, 32, 64, 128


class Fill(IntEnum):
    """CK's `init_method`. Whole numbers are −1, 0, 1; reals are a in [0, 1], b in [−0.5, 0.5]."""

    ZEROS = 0
    INTEGERS = 1
    REALS = 2


@attrs.frozen(kw_only=True)
class Settings:
    """Each kernel runs with each of the `splits`, in which None leaves the count to it.

    `log` prints the operands and each result on stderr.
    """

    splits: tuple[int | None, ...] = (None,)
    verify: bool = True
    fill: Fill = Fill.INTEGERS
    log: bool = False
    time: bool = True
    warmup: int = 1
    iterations: int = 10

    def __attrs_post_init__(self) -> None:
        parse_integer("the number of warm-up calls", self.warmup, 0, MAX_CALLS)
        parse_integer("the number of iterations", self.iterations, 1, MAX_CALLS)


def make_settings(
    run: Sequence[int], splits: tuple[int | None, ...], warmup: int = 1, iterations: int = 10
) -> Settings:
    """`run` holds CK's four numbers: verify, init, print and time."""
    verify, init, log, time = run
    return Settings(
        splits=splits,
        verify=bool(verify),
        fill=Fill(init) if init in (0, 1) else Fill.REALS,
        log=bool(log),
        time=bool(time),
        warmup=warmup,
        iterations=iterations,
    )

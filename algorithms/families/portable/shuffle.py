"""The passes in which a tile's accumulators are exchanged through local memory and stored."""

import attrs

from algorithms.families.portable.tiling import Shuffle, ThreadLayout, Tiling


@attrs.frozen
class ShuffleAxis:
    """The passes along M or N. Each takes `repeat_count` fragments of every work-item."""

    layout: ThreadLayout
    repeat_count: int
    thread_count: int  # of the cluster that stores

    @property
    def pass_length(self) -> int:
        return self.repeat_count * self.layout.fragment_stride

    @property
    def pass_count(self) -> int:
        return self.layout.tile_size // self.pass_length

    @property
    def accumulator_count(self) -> int:
        """Those that one work-item writes in one pass."""
        return self.repeat_count * self.layout.fragment_size

    @property
    def slice_length(self) -> int:
        """The outputs that one work-item stores in one pass."""
        return self.pass_length // self.thread_count


@attrs.frozen
class ShufflePasses:
    m: ShuffleAxis
    n: ShuffleAxis

    @property
    def pass_count(self) -> int:
        return self.m.pass_count * self.n.pass_count

    @property
    def thread_count(self) -> int:
        return self.m.thread_count * self.n.thread_count

    @property
    def element_count(self) -> int:
        """Of one pass in local memory."""
        return self.m.pass_length * self.n.pass_length


def make_shuffle_passes(tiling: Tiling) -> ShufflePasses | None:
    """Several `k_waves` always need a shuffle, which reduces their accumulators."""
    m, n, shuffle = tiling.m, tiling.n, tiling.shuffle
    if shuffle is None:
        if tiling.k_waves == 1:
            return None
        shuffle = Shuffle((1, 1), (m.thread_count, n.thread_count))
    return ShufflePasses(*map(ShuffleAxis, (m, n), shuffle.repeat_counts, shuffle.cluster))

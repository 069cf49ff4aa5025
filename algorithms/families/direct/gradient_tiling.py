"""The direct kernels' tilings for backward weight."""

from functools import cached_property

from algorithms.contraction import Axis
from algorithms.families.common.stencil import Stencil, get_balanced_length
from algorithms.families.direct.tiling import UNIT_AXIS, DirectTiling


class WeightGradientTiling(DirectTiling):
    """For backward weight. The registers hold the accumulators of the unrolled weights."""

    @property
    def pixel_rows(self) -> int:
        return 1

    @property
    def tap_rows(self) -> int:
        return self.descriptor.rows

    @property
    def work_items_per_tile(self) -> int:
        return self.descriptor.vectors * self.outer_tap_count

    @cached_property
    def register_block_length(self) -> int:
        if not self.is_single_work_item:
            return self.unrolled_weight_count
        if self.reloads_gradients:
            available = max(self._available_registers - 1, 1)  # One more holds a gradient.
            return get_balanced_length(self.unrolled_weight_count, available)
        # A block has whole rows of taps, so that each input is loaded in only one block.
        row_length = self.stencil.taps[-1].extent
        row_count = self.unrolled_weight_count // row_length
        return row_length * get_balanced_length(row_count, self._resident_row_count)

    @property
    def unrolled_load_count(self) -> int:
        """The remainder pixels have unrolled code of their own."""
        remainder_loads = self.tap_rows * self.stencil.taps[-1].extent * self.loads_per_pixel
        return super().unrolled_load_count + self.register_block_count * remainder_loads

    @property
    def accumulation_block_length(self) -> int:
        """The length L whose chain, K ÷ L + L additions, is at least that of the kernel.

        A single work-item sums each tile, and each remainder pixel, before it adds to the totals.
        """
        if not self.is_single_work_item:
            return self.channel_blocking.slice_count
        pixels, width = self.descriptor.pixels, self.stencil.pixels[-1].extent
        term_count = self.stencil.pixel_count
        total_additions = term_count // width * sum(divmod(width, pixels))
        lengths = range(min(pixels, term_count // total_additions), 1, -1)
        return next((n for n in lengths if term_count // n + n >= total_additions + pixels), 1)

    @property
    def reloads_gradients(self) -> bool:
        """Whether a row of taps' accumulators leaves too few registers for a tile's gradients."""
        return self._resident_row_count < 1

    @property
    def _resident_row_count(self) -> int:
        """The rows of taps whose accumulators fit the registers beside a tile's gradients."""
        return (self._available_registers - self.descriptor.pixels) // self.stencil.taps[-1].extent

    @property
    def _max_broadcast_channels(self) -> int:
        """Several channels give the independent accumulators that hide a multiply-add's latency."""
        return self._resident_row_count

    @property
    def _channel_interleave(self) -> int:
        """Beside reloaded gradients, channels that are shuffled out of one load stay together."""
        is_shuffled = self.load_width > 1 and self.reloads_gradients
        return 1 if is_shuffled or not self.is_single_work_item else super()._channel_interleave


class SharedGradientStencil(Stencil):
    """A weight gradient whose g holds the input channels, presented as a depthwise one."""

    @property
    def output_channel_axis(self) -> Axis:
        return UNIT_AXIS


class SharedGradientTiling(WeightGradientTiling):
    """Over a `SharedGradientStencil`. Each output channel's gradient is broadcast in turn."""

    @property
    def filters_per_vector(self) -> int:
        return self.stencil.contraction.m[-1].extent

"""The `cp.async` copies from global to local memory that NVIDIA GPUs have from sm_80 on."""

import attrs

from algorithms.contraction import Contraction, Dimension, View

MAX_COPY_BYTES = 16
MIN_ASYNC_COPY_BYTES = 4


@attrs.frozen
class AsyncCopy:
    """A copy of `vector_width` elements of the operand "a" or "b", along `dimension`.

    It is the argument of `define_async_copy` in ptx.cl. A width of 1 is a synchronous copy.
    """

    contraction: Contraction
    operand: str
    dimension: Dimension
    vector_width: int

    @property
    def view(self) -> View:
        return self.contraction.a if self.operand == "a" else self.contraction.b

    @property
    def element_bytes(self) -> int:
        return self.view.data_type.size

    @property
    def vector_bytes(self) -> int:
        return self.vector_width * self.element_bytes

    @property
    def is_synchronous(self) -> bool:
        return self.vector_width == 1

    @property
    def instruction(self) -> str:
        """PTX with the destination as %0 and the source as %1. Only 16 bytes can bypass L1."""
        cache_operator = "cg" if self.vector_bytes == MAX_COPY_BYTES else "ca"
        return f"cp.async.{cache_operator}.shared.global [%0], [%1], {self.vector_bytes}"

    @property
    def partial_window_index(self) -> int | None:
        """The index of a window that ends inside a vector, whose remainder is then zero-filled."""
        fastest_axis = self.contraction.get_axes(self.dimension)[-1]
        for index, window in enumerate(self.view.windows):
            if window.get_step(fastest_axis) and window.limit % self.vector_width:
                return index
        return None

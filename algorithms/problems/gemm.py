"""The matrix product as a problem."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import attrs

from algorithms.host_array import HostArray
from algorithms.lazy_modules import np
from algorithms.placement import Placement, Strided
from algorithms.problems.base import join_values
from algorithms.problems.contraction import ContractionProblem
from algorithms.problems.sampling import Index, sample_grid
from concepts import FP32, AnyGemmSignature, GemmSignature


@attrs.frozen(slots=False)
class Problem(ContractionProblem):
    """An m×k matrix times a k×n matrix, once for each index into the shape `batch`."""

    m: int = 0
    n: int = 0
    k: int = 0
    signature: AnyGemmSignature | None = None
    device: Any = None
    batch: tuple[int, ...] = attrs.field(default=(), kw_only=True)

    @classmethod
    def from_arrays(
        cls,
        signature: AnyGemmSignature,
        a: Strided,
        b: Strided,
        ds: Sequence[Strided],
        e: Strided,
        *,
        split_k: int | None = None,
    ) -> Self:
        """The arrays' axes are (*batch, rows, columns). The batches of a and b broadcast to e's."""
        (m, k), (b_rows, n), batch = a.shape[-2:], b.shape[-2:], e.shape[:-2]
        if k != b_rows:
            raise ValueError(f"a has {k} columns but b has {b_rows} rows: {a.shape} @ {b.shape}")
        a, b = (Placement.from_array(x).broadcast_to(batch + x.shape[-2:]) for x in (a, b))
        problem = cls(m, n, k, signature, batch=batch)
        return problem._place_operands((a, b, *ds, e), ("a", "b", "the result"), split_k)

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        pairs = (self.m, self.k), (self.k, self.n), (self.m, self.n)
        return tuple((*self.batch, *pair) for pair in pairs)

    @property
    def term_count(self) -> int:
        return self.k

    @property
    def _gemm_roles(self) -> Sequence[str]:
        return "a", "b", "c"

    def is_valid(self) -> bool:
        return min(self.m, self.n, self.k, self.k_batch, *self.batch) > 0

    def num_ops(self) -> int:
        return 2 * math.prod(self.batch) * self.m * self.n * self.k

    def find_objections(self, signature: Any) -> Iterator[str]:
        if min(self.m, self.n, self.k, *self.batch) < 0:
            yield f"a size is negative: M={self.m}, N={self.n}, K={self.k}"
        yield from super().find_objections(signature)

    def with_default_signature(self) -> Self:
        """fp32 and row-major."""
        return self if self.signature else self.with_signature(GemmSignature(FP32))

    def format_layouts(self) -> Iterator[str]:
        if self.signature:
            initials = (tensor.layout.name[0].lower() for tensor in self.signature.tensors)
            yield f"layout={''.join(initials)}"

    def _format_sizes(self) -> Iterator[str]:
        yield f"gemm m={self.m} n={self.n} k={self.k}"
        if self.batch:
            yield f"batch={join_values(self.batch)}"

    def _sample_products(
        self, a: HostArray, b: HostArray, max_outputs: int
    ) -> tuple[Index, HostArray]:
        extents = [math.prod(self.batch), self.m, self.n]
        groups, rows, columns = sample_grid(extents, self.k, max_outputs)
        matrices = np.unravel_index(groups, self.batch) if self.batch else ()
        outer = [axis[..., 0] for axis in matrices]
        left = a[(*outer, rows[..., 0])].astype(np.float64)
        right = b.mT[(*outer, columns[:, 0])].astype(np.float64)
        return (*matrices, rows, columns), left @ right.mT

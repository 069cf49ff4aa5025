"""Concepts for CK's Dl kernel, which needs no matrix instruction."""

from typing import Protocol

from concepts.checker import Concept


class DlThreadConfigDescriptor(Concept, Protocol):
    """Each work-item holds 2×2 tiles of `m1_per_thread` × `n1_per_thread` accumulators."""

    @property
    def k0_per_block(self) -> int: ...
    @property
    def k1(self) -> int: ...
    @property
    def m1_per_thread(self) -> int: ...
    @property
    def n1_per_thread(self) -> int: ...
    @property
    def k_per_thread(self) -> int: ...


class DlThreadClusterDescriptor(Concept, Protocol):
    """The work-items along M and along N, each as two factors."""

    @property
    def m1_xs(self) -> tuple[int, int]: ...
    @property
    def n1_xs(self) -> tuple[int, int]: ...


class DlBlockTransferDescriptor(Concept, Protocol):
    """The copy of one operand's tile, whose axes are (k0, m0, m1, k1)."""

    @property
    def thread_slice_lengths(self) -> tuple[int, int, int, int]: ...
    @property
    def thread_cluster_lengths(self) -> tuple[int, int, int, int]: ...
    @property
    def thread_cluster_arrange_order(self) -> tuple[int, int, int, int]: ...
    @property
    def src_access_order(self) -> tuple[int, int, int, int]: ...
    @property
    def src_vector_tensor_lengths(self) -> tuple[int, int, int, int]: ...
    @property
    def src_vector_tensor_contiguous_dim_order(self) -> tuple[int, int, int, int]: ...
    @property
    def dst_vector_tensor_lengths(self) -> tuple[int, int, int, int]: ...


class DlEpilogueDescriptor(Concept, Protocol):
    @property
    def src_dst_access_order(self) -> tuple[int, int, int, int, int, int]: ...
    @property
    def src_dst_vector_dim(self) -> int: ...
    @property
    def dst_scalar_per_vector(self) -> int: ...


class _DlInputs(Concept, Protocol):
    @property
    def a(self) -> DlBlockTransferDescriptor: ...
    @property
    def b(self) -> DlBlockTransferDescriptor: ...


class _DlOutput(Concept, Protocol):
    @property
    def c(self) -> DlEpilogueDescriptor: ...


class DlTransferDescriptor(_DlInputs, _DlOutput, Protocol):
    """The copies of A and B, and the store of the result."""


class SpecifiesDlThreadConfig(Concept, Protocol):
    @property
    def thread_config(self) -> DlThreadConfigDescriptor: ...


class SpecifiesDlThreadCluster(Concept, Protocol):
    @property
    def thread_cluster(self) -> DlThreadClusterDescriptor: ...


class SpecifiesDlFwdBlockTransfer(Concept, Protocol):
    @property
    def transfer(self) -> _DlInputs: ...


class SpecifiesDlEpilogue(Concept, Protocol):
    @property
    def transfer(self) -> _DlOutput: ...


class SpecifiesDlTransfer(SpecifiesDlFwdBlockTransfer, SpecifiesDlEpilogue, Protocol):
    """Combines the block transfer and the epilogue."""

    @property
    def transfer(self) -> DlTransferDescriptor: ...

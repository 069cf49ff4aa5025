"""Concepts for tile transfers: loading A and B into local memory, and storing the result."""

from typing import Protocol

from concepts.checker import Concept


class BlockTransferDescriptor(Concept, Protocol):
    """The grid of work-items that copies a tile."""

    @property
    def k0(self) -> int: ...
    @property
    def m_n(self) -> int: ...
    @property
    def k1(self) -> int: ...


class BlockTransferDescriptor4D(BlockTransferDescriptor, Protocol):
    """The thread grid of split-K kernels, whose tiles have a leading axis of length 1."""

    @property
    def k_batch_size(self) -> int: ...


class ThreadClusterDescriptor(Concept, Protocol):
    """The grid of work-items that stores the result."""

    @property
    def m_block(self) -> int: ...
    @property
    def m_wave_per_xdl(self) -> int: ...
    @property
    def n_block(self) -> int: ...
    @property
    def n_wave_per_xdl(self) -> int: ...


class LdsTransferDescriptor(Concept, Protocol):
    """The axis and width of global loads, and the width of local stores."""

    @property
    def src_vector_dim(self) -> int: ...
    @property
    def src_scalar_per_vector(self) -> int: ...
    @property
    def lds_dst_scalar_per_vector(self) -> int: ...
    @property
    def is_direct_load(self) -> bool: ...
    @property
    def lds_padding(self) -> bool: ...


class EpilogueDescriptor(Concept, Protocol):
    """The part of the result tile that one shuffle pass stores, and the stores' vector width."""

    @property
    def m_xdl_per_wave_per_shuffle(self) -> int: ...
    @property
    def n_per_wave_per_shuffle(self) -> int: ...
    @property
    def scalar_per_vector(self) -> int: ...


class AccessOrderDescriptor(Concept, Protocol):
    """A permutation of a tile's axes, slowest first."""

    @property
    def order(self) -> tuple[int, int, int] | tuple[int, int, int, int]: ...


# CK has one concept for each aspect of `transfer`. These are the members that they require.
class _HasCluster(Concept, Protocol):
    @property
    def block_transfer(self) -> BlockTransferDescriptor: ...


class _HasCluster4D(Concept, Protocol):
    @property
    def block_transfer(self) -> BlockTransferDescriptor4D: ...


class _HasLdsTransfer(Concept, Protocol):
    @property
    def lds_transfer(self) -> LdsTransferDescriptor: ...


class _HasClusterOrder(Concept, Protocol):
    @property
    def block_transfer_access_order(self) -> AccessOrderDescriptor: ...


class _HasSourceOrder(Concept, Protocol):
    @property
    def src_access_order(self) -> AccessOrderDescriptor: ...


class _HasStoreCluster(Concept, Protocol):
    @property
    def thread_cluster_dims(self) -> ThreadClusterDescriptor: ...


class _HasEpilogue(Concept, Protocol):
    @property
    def epilogue(self) -> EpilogueDescriptor: ...


class _Clusters(Concept, Protocol):
    @property
    def a(self) -> _HasCluster: ...
    @property
    def b(self) -> _HasCluster: ...
    @property
    def c(self) -> _HasStoreCluster: ...


class _Clusters4D(Concept, Protocol):
    @property
    def a(self) -> _HasCluster4D: ...
    @property
    def b(self) -> _HasCluster4D: ...
    @property
    def c(self) -> _HasStoreCluster: ...


class _LdsTransfers(Concept, Protocol):
    @property
    def a(self) -> _HasLdsTransfer: ...
    @property
    def b(self) -> _HasLdsTransfer: ...
    @property
    def c(self) -> _HasEpilogue: ...


class _ClusterOrders(Concept, Protocol):
    @property
    def a(self) -> _HasClusterOrder: ...
    @property
    def b(self) -> _HasClusterOrder: ...


class _SourceOrders(Concept, Protocol):
    @property
    def a(self) -> _HasSourceOrder: ...
    @property
    def b(self) -> _HasSourceOrder: ...


class SpecifiesBlockTransfer(Concept, Protocol):
    @property
    def transfer(self) -> _Clusters: ...


class SpecifiesBlockTransfer4D(Concept, Protocol):
    @property
    def transfer(self) -> _Clusters4D: ...


class SpecifiesLdsTransfer(Concept, Protocol):
    @property
    def transfer(self) -> _LdsTransfers: ...


class SpecifiesThreadClusterAccessOrder(Concept, Protocol):
    @property
    def transfer(self) -> _ClusterOrders: ...


class SpecifiesSourceAccessOrder(Concept, Protocol):
    @property
    def transfer(self) -> _SourceOrders: ...


class InputTransferDescriptor(
    _HasCluster, _HasLdsTransfer, _HasClusterOrder, _HasSourceOrder, Protocol
):
    """All parameters of the transfer of A or B."""


class InputTransferDescriptor4D(
    _HasCluster4D, _HasLdsTransfer, _HasClusterOrder, _HasSourceOrder, Protocol
):
    """`InputTransferDescriptor` for split-K kernels."""


class OutputTransferDescriptor(_HasStoreCluster, _HasEpilogue, Protocol):
    """All parameters of the result's store."""


class TransferDescriptor(Concept, Protocol):
    @property
    def a(self) -> InputTransferDescriptor: ...
    @property
    def b(self) -> InputTransferDescriptor: ...
    @property
    def c(self) -> OutputTransferDescriptor: ...


class TransferDescriptor4D(Concept, Protocol):
    @property
    def a(self) -> InputTransferDescriptor4D: ...
    @property
    def b(self) -> InputTransferDescriptor4D: ...
    @property
    def c(self) -> OutputTransferDescriptor: ...


class SpecifiesTransfer(
    SpecifiesBlockTransfer,
    SpecifiesLdsTransfer,
    SpecifiesThreadClusterAccessOrder,
    SpecifiesSourceAccessOrder,
    Protocol,
):
    """Combines the four transfer concepts."""

    @property
    def transfer(self) -> TransferDescriptor: ...


class SpecifiesTransfer4D(
    SpecifiesBlockTransfer4D,
    SpecifiesLdsTransfer,
    SpecifiesThreadClusterAccessOrder,
    SpecifiesSourceAccessOrder,
    Protocol,
):
    """Combines the four transfer concepts, for split-K kernels."""

    @property
    def transfer(self) -> TransferDescriptor4D: ...

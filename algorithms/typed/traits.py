"""The traits that every GEMM and convolution kernel has."""

from enum import StrEnum
from typing import Any, Generic, Never, cast

from typing_extensions import TypeVar

from concepts import (
    DIRECTIONS,
    AnySignature,
    DataType,
    Direction,
    ElementwiseOperation,
    Layout,
    Role,
    TensorSpec,
)
from reflect import Traits

# All default to Any, so a family's traits can derive from plain `ContractionTraits`.
AType = TypeVar("AType", bound=DataType, default=Any)
BType = TypeVar("BType", bound=DataType, default=Any)
EType = TypeVar("EType", bound=DataType, default=Any)
ALayout = TypeVar("ALayout", bound=Layout, default=Any)
BLayout = TypeVar("BLayout", bound=Layout, default=Any)
ELayout = TypeVar("ELayout", bound=Layout, default=Any)
AOp = TypeVar("AOp", bound=ElementwiseOperation, default=Any)
BOp = TypeVar("BOp", bound=ElementwiseOperation, default=Any)
EOp = TypeVar("EOp", bound=ElementwiseOperation, default=Any)
In = TypeVar("In", bound=Layout, default=Any)
Wei = TypeVar("Wei", bound=Layout, default=Any)
Out = TypeVar("Out", bound=Layout, default=Any)
Dir = TypeVar("Dir", bound=Direction, default=Any)


class Operation(StrEnum):
    """The kind of contraction: a GEMM or one direction of a convolution."""

    GEMM = "Gemm"
    FORWARD = "Forward"
    BACKWARD_DATA = "BackwardData"
    BACKWARD_WEIGHT = "BackwardWeight"

    @staticmethod
    def of(signature: AnySignature) -> "Operation":
        return _BY_DIRECTION[getattr(signature, "direction", None)]

    @property
    def direction(self) -> type[Direction] | None:
        return next((direction for direction in DIRECTIONS if direction.__name__ == self), None)


_BY_DIRECTION = {operation.direction: operation for operation in Operation}
CONVOLUTIONS = (Operation.FORWARD, Operation.BACKWARD_DATA, Operation.BACKWARD_WEIGHT)


class InterfaceTraits(
    Generic[AType, BType, EType, ALayout, BLayout, ELayout, AOp, BOp, EOp, In, Wei, Out, Dir]
):
    """The traits that an interface's type arguments determine.

    A, B and E are the GEMM's two operands and its result. In the backward directions, A is the
    output's gradient. A GEMM lacks the traits from `direction` on.
    """

    def __init__(self, operation: Operation, a: TensorSpec, b: TensorSpec, e: TensorSpec) -> None:
        self._operation = operation
        self._specs = a, b, e

    @property
    def operation(self) -> Operation:
        return self._operation

    @property
    def a_data_type(self) -> type[AType]:
        return cast("type[AType]", self._specs[0].data_type)

    @property
    def b_data_type(self) -> type[BType]:
        return cast("type[BType]", self._specs[1].data_type)

    @property
    def e_data_type(self) -> type[EType]:
        return cast("type[EType]", self._specs[2].data_type)

    @property
    def a_layout(self) -> type[ALayout]:
        return cast("type[ALayout]", self._specs[0].layout)

    @property
    def b_layout(self) -> type[BLayout]:
        return cast("type[BLayout]", self._specs[1].layout)

    @property
    def e_layout(self) -> type[ELayout]:
        return cast("type[ELayout]", self._specs[2].layout)

    @property
    def a_elementwise_operation(self) -> type[AOp]:
        return cast("type[AOp]", self._specs[0].operation)

    @property
    def b_elementwise_operation(self) -> type[BOp]:
        return cast("type[BOp]", self._specs[1].operation)

    @property
    def cde_elementwise_operation(self) -> type[EOp]:
        return cast("type[EOp]", self._specs[2].operation)

    @property
    def direction(self) -> type[Dir]:
        direction: Any = self.operation.direction
        if direction is None:
            raise AttributeError("a GEMM has no direction, rank or convolution layouts")
        return cast("type[Dir]", direction)

    @property
    def spatial_dim(self) -> int:
        return len(self.in_layout.axes) - 3

    @property
    def in_layout(self) -> type[In]:
        return cast("type[In]", self._get_layout("input"))

    @property
    def wei_layout(self) -> type[Wei]:
        return cast("type[Wei]", self._get_layout("weight"))

    @property
    def out_layout(self) -> type[Out]:
        return cast("type[Out]", self._get_layout("output"))

    def _get_layout(self, role: Role) -> type[Layout]:
        return self._specs[self.direction.roles.index(role)].layout


class ContractionTraits(
    Traits,
    InterfaceTraits[
        AType, BType, EType, ALayout, BLayout, ELayout, AOp, BOp, EOp, In, Wei, Out, Dir
    ],
):
    """The common traits of a kernel. The block's sizes are 0 where the algorithm has no tiles."""

    signature: AnySignature

    def __init__(self, family: Any, signature: AnySignature, algorithm: Any) -> None:
        super().__init__(family, signature, algorithm)
        specs = signature.a, signature.b, signature.e
        vars(self).update(_operation=Operation.of(signature), _specs=specs)

    @property
    def acc_data_type(self) -> type[DataType]:
        return self.signature.accumulation_data_type

    @property
    def ds_layout(self) -> tuple[type[Layout], ...]:
        return tuple(d.layout for d in self.signature.ds)

    @property
    def ds_data_type(self) -> tuple[type[DataType], ...]:
        return tuple(d.data_type for d in self.signature.ds)

    @property
    def allow_winograd(self) -> bool:
        return self.signature.allow_winograd

    # A descriptor's field of the same name, or a subclass, supplies each of these.

    @property
    def block_size(self) -> int:
        return getattr(self.algorithm, "block_size", 0)

    @property
    def m_per_block(self) -> int:
        return getattr(self.algorithm, "m_per_block", 0)

    @property
    def n_per_block(self) -> int:
        return getattr(self.algorithm, "n_per_block", 0)

    @property
    def k_per_block(self) -> int:
        return getattr(self.algorithm, "k_per_block", 0)


class SignatureTags(
    ContractionTraits[
        AType, BType, EType, ALayout, BLayout, ELayout, AOp, BOp, EOp, In, Wei, Out, Dir
    ],
    Any,  # type: ignore[misc]
):
    """For annotations only: `FamilyTraits | SignatureTags[...]` stands for their intersection.

    Python has no intersection types. In this union, a tag must suit its type here, and any other
    trait must exist in `FamilyTraits`. The Any base keeps the union assignable to `FamilyTraits`.
    """

    def __getattr__(self, name: str) -> Never:
        raise AttributeError(name)

"""A signature specifies what a kernel computes: types, layouts and elementwise operations."""

from collections.abc import Iterator, Sequence
from typing import Any, Generic, cast

import attrs
from typing_extensions import TypeVar

from concepts.data_types import DATA_TYPES, FP32, FP64, I32, DataType
from concepts.directions import DIRECTIONS, Direction
from concepts.elementwise import ElementwiseOperation, PassThrough
from concepts.layouts import (
    BIAS_LAYOUTS,
    MATRIX_LAYOUTS,
    InputLayout,
    Layout,
    MatrixLayout,
    OutputLayout,
    Rank,
    RowMajor,
    WeightLayout,
    conv_layouts,
)
from concepts.verdict import ConstraintError

# Both kinds of signature have three tensors. These parameters number them as they are declared:
# input, weight, output for a convolution, and A, B, C for a GEMM. Python 3.12's generic syntax has
# no defaults, so they are TypeVars.
D = TypeVar("D", bound=Direction)
T = TypeVar("T", bound=DataType)
T1 = TypeVar("T1", bound=DataType, default=T)
T2 = TypeVar("T2", bound=DataType, default=T)
T3 = TypeVar("T3", bound=DataType, default=T)
L1 = TypeVar("L1", bound=Layout)
L2 = TypeVar("L2", bound=Layout)
L3 = TypeVar("L3", bound=Layout)
M1 = TypeVar("M1", bound=MatrixLayout, default=RowMajor)
M2 = TypeVar("M2", bound=MatrixLayout, default=RowMajor)
M3 = TypeVar("M3", bound=MatrixLayout, default=RowMajor)
Op1 = TypeVar("Op1", bound=ElementwiseOperation, default=PassThrough)
Op2 = TypeVar("Op2", bound=ElementwiseOperation, default=PassThrough)
Op3 = TypeVar("Op3", bound=ElementwiseOperation, default=PassThrough)


def get_accumulation_type(a: type[DataType], b: type[DataType]) -> type[DataType]:
    """FP32, except that FP64 operands accumulate in FP64 and integers in I32."""
    if a.is_integer and b.is_integer:
        return I32
    return FP64 if FP64 in (a, b) else FP32


def get_result_type(
    a: type[DataType], b: type[DataType], data_type: type[DataType]
) -> type[DataType]:
    """The signature's `data_type`, except that integers give I32."""
    return I32 if a.is_integer and b.is_integer and data_type.is_integer else data_type


@attrs.frozen
class Auxiliary:
    """An extra input to the result's elementwise operation, such as a bias or a residual."""

    layout: type[Layout]
    data_type: type[DataType]


@attrs.frozen
class TensorSpec:
    """One tensor of a signature, with every default filled in."""

    layout: type[Layout]
    data_type: type[DataType]
    operation: type[ElementwiseOperation] = PassThrough


@attrs.frozen(kw_only=True, eq=False, slots=False)
class Signature:
    """The fields that all contractions share: e = operation(a · b, *ds).

    Signatures are compared after their defaults are resolved.
    """

    _accumulation: type[DataType] | None = attrs.field(
        default=None, alias="accumulation_data_type", repr=False
    )
    auxiliaries: tuple[Auxiliary, ...] = ()

    a: TensorSpec = attrs.field(init=False, repr=False)
    b: TensorSpec = attrs.field(init=False, repr=False)
    e: TensorSpec = attrs.field(init=False, repr=False)
    ds: tuple[TensorSpec, ...] = attrs.field(init=False, repr=False)
    # The key for equality and hashing. Stored pickles refer to it by name.
    _meaning: tuple[object, ...] = attrs.field(init=False, repr=False)

    @property
    def accumulation_data_type(self) -> type[DataType]:
        """The type of the accumulators."""
        return self._accumulation or get_accumulation_type(self.a.data_type, self.b.data_type)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Signature) and self._meaning == other._meaning

    def __hash__(self) -> int:
        return hash(self._meaning)

    def _resolve(
        self,
        kind: object,
        data_type: type[DataType],
        tensors: Sequence["_TensorDeclaration"],
        auxiliary_layouts: Sequence[type[Layout]],
    ) -> None:
        """Checks the tensors, given as A, B and the result, and fills in their defaults."""
        self._raise_objections(self._check_tags(data_type, tensors, auxiliary_layouts))
        a, b = (tensor.resolve(data_type) for tensor in tensors[:2])
        e = tensors[2].resolve(get_result_type(a.data_type, b.data_type, data_type))
        ds = tuple(
            TensorSpec(auxiliary.layout, auxiliary.data_type) for auxiliary in self.auxiliaries
        )
        vars(self).update(a=a, b=b, e=e, ds=ds)
        self._raise_objections(self._check_combination(tensors))
        tags = (tag for t in (a, b, e, *ds) for tag in (t.layout, t.data_type, t.operation))
        vars(self).update(_meaning=(kind, self.accumulation_data_type, *tags))

    def _check_tags(
        self,
        data_type: type[DataType],
        tensors: Sequence["_TensorDeclaration"],
        auxiliary_layouts: Sequence[type[Layout]],
    ) -> Iterator[str]:
        yield from _check_choice("data_type", data_type, DATA_TYPES)
        if self._accumulation is not None:
            yield from _check_choice(
                "accumulation_data_type", self._accumulation, (FP32, FP64, I32)
            )
        for tensor in tensors:
            yield from tensor.check_tags()
        value: object = self.auxiliaries
        if not (
            isinstance(value, tuple)
            and all(isinstance(auxiliary, Auxiliary) for auxiliary in value)
        ):
            yield f"auxiliaries: expected a tuple of Auxiliary(layout, data_type), found {value!r}"
            return
        for index, auxiliary in enumerate(self.auxiliaries):
            yield from _check_choice(
                f"auxiliaries[{index}].layout", auxiliary.layout, auxiliary_layouts
            )
            yield from _check_choice(
                f"auxiliaries[{index}].data_type", auxiliary.data_type, DATA_TYPES
            )

    def _check_combination(self, tensors: Sequence["_TensorDeclaration"]) -> Iterator[str]:
        has_integer_operands = self.a.data_type.is_integer and self.b.data_type.is_integer
        if self._accumulation is I32 and not has_integer_operands:
            yield "accumulation_data_type: I32 needs integer operands"
        for tensor, auxiliary_count in zip(tensors, (0, 0, len(self.ds)), strict=True):
            if tensor.operation.arity != auxiliary_count:
                yield (
                    f"{tensor.name}_operation: {tensor.operation.__name__} takes "
                    f"{tensor.operation.arity} auxiliary tensors, "
                    f"but {tensor.name} has {auxiliary_count}"
                )

    def _raise_objections(self, objections: Iterator[str]) -> None:
        if found := tuple(objections):
            raise ConstraintError(f"invalid {type(self).__name__}:", found)


@attrs.frozen
class _TensorDeclaration:
    """One tensor as declared by the signature's keywords, before defaults are resolved."""

    name: str
    layout_keyword: str
    layout: type[Layout]
    allowed_layouts: Sequence[type[Layout]]
    data_type: type[DataType] | None
    operation: type[ElementwiseOperation]

    def check_tags(self) -> Iterator[str]:
        yield from _check_choice(self.layout_keyword, self.layout, self.allowed_layouts)
        if self.data_type is not None:
            yield from _check_choice(f"{self.name}_data_type", self.data_type, DATA_TYPES)
        value: object = self.operation
        if not (isinstance(value, type) and issubclass(value, ElementwiseOperation)):
            yield f"{self.name}_operation: expected a class such as Relu, found {value!r}"

    def resolve(self, default_type: type[DataType]) -> TensorSpec:
        return TensorSpec(self.layout, self.data_type or default_type, self.operation)


def _check_choice(keyword: str, value: object, allowed: Sequence[type]) -> Iterator[str]:
    if value not in allowed:
        names = ", ".join(tag.__name__ for tag in allowed)
        found = value.__name__ if isinstance(value, type) else repr(value)
        yield f"{keyword}: expected one of {names}, found {found}"


# Each default is cast to its field's type. From a default of type Any, pyright would infer Any.
@attrs.frozen(kw_only=True, eq=False, slots=False)
class ConvSignature(Signature, Generic[Rank, D, T, L1, L2, L3, T1, T2, T3, Op1, Op2, Op3]):  # noqa: UP046
    """A grouped convolution. `auxiliaries` feed the operation of the direction's result.

    A tensor's type defaults to `data_type`, except that the result of integers defaults to I32.
    `allow_winograd` permits Winograd's algorithm, which has a weaker error bound.
    """

    spatial_dim: Rank
    direction: type[D]
    data_type: type[T]
    input: type[InputLayout[Rank, L1]]
    weight: type[WeightLayout[Rank, L2]]
    output: type[OutputLayout[Rank, L3]]
    input_data_type: type[T1] | None = None
    weight_data_type: type[T2] | None = None
    output_data_type: type[T3] | None = None
    input_operation: type[Op1] = cast("type[Op1]", PassThrough)
    weight_operation: type[Op2] = cast("type[Op2]", PassThrough)
    output_operation: type[Op3] = cast("type[Op3]", PassThrough)
    allow_winograd: bool = False

    def __attrs_post_init__(self) -> None:
        self._raise_objections(self._check_settings())
        tensors = [
            _TensorDeclaration(
                role,
                role,
                getattr(self, role),
                conv_layouts(role, self.spatial_dim),
                getattr(self, f"{role}_data_type"),
                getattr(self, f"{role}_operation"),
            )
            for role in self.direction.roles
        ]
        result_layouts = tensors[2].allowed_layouts
        biases = [bias for bias in BIAS_LAYOUTS if set(bias.axes) <= set(result_layouts[0].axes)]
        # Stored pickles hold the direction alone as the kind.
        kind = (self.direction, "winograd") if self.allow_winograd else self.direction
        self._resolve(kind, self.data_type, tensors, (*result_layouts, *biases))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickles of release 0.3.0 lack `allow_winograd`."""
        vars(self).update({"allow_winograd": False} | state)

    def _check_settings(self) -> Iterator[str]:
        if type(self.allow_winograd) is not bool:
            yield f"allow_winograd: expected True or False, found {self.allow_winograd!r}"
        if type(self.spatial_dim) is not int or self.spatial_dim not in (1, 2, 3):
            yield f"spatial_dim: expected 1, 2 or 3, found {self.spatial_dim!r}"
        yield from _check_choice("direction", self.direction, DIRECTIONS)

    @property
    def tensors(self) -> tuple[TensorSpec, TensorSpec, TensorSpec]:
        """The input, the weight and the output."""
        by_role = dict(zip(self.direction.roles, (self.a, self.b, self.e), strict=True))
        return by_role["input"], by_role["weight"], by_role["output"]


@attrs.frozen(eq=False, slots=False)
class GemmSignature(Signature, Generic[T, M1, M2, M3, T1, T2, T3, Op1, Op2, Op3]):
    """A matrix product C = A · B. `auxiliaries` feed `c_operation`.

    A matrix's type defaults to `data_type`, except that the product of integers defaults to I32.
    """

    data_type: type[T]
    a_layout: type[M1] = cast("type[M1]", RowMajor)
    b_layout: type[M2] = cast("type[M2]", RowMajor)
    c_layout: type[M3] = cast("type[M3]", RowMajor)
    a_data_type: type[T1] | None = None
    b_data_type: type[T2] | None = None
    c_data_type: type[T3] | None = None
    a_operation: type[Op1] = cast("type[Op1]", PassThrough)
    b_operation: type[Op2] = cast("type[Op2]", PassThrough)
    c_operation: type[Op3] = cast("type[Op3]", PassThrough)

    def __attrs_post_init__(self) -> None:
        tensors = [
            _TensorDeclaration(
                name,
                f"{name}_layout",
                getattr(self, f"{name}_layout"),
                MATRIX_LAYOUTS,
                getattr(self, f"{name}_data_type"),
                getattr(self, f"{name}_operation"),
            )
            for name in "abc"
        ]
        self._resolve(GemmSignature, self.data_type, tensors, MATRIX_LAYOUTS)

    @property
    def allow_winograd(self) -> bool:
        """Always false: only a convolution can permit Winograd's algorithm."""
        return False

    @property
    def tensors(self) -> tuple[TensorSpec, TensorSpec, TensorSpec]:
        """A, B and C."""
        return self.a, self.b, self.e


# Not `type` statements, whose aliases cannot be called as constructors.
AnyConvSignature = ConvSignature[Any, Any, Any, Any, Any, Any, Any, Any, Any, Any, Any, Any]
AnyGemmSignature = GemmSignature[Any, Any, Any, Any, Any, Any, Any, Any, Any, Any]
type AnySignature = AnyConvSignature | AnyGemmSignature

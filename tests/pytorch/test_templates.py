"""`make_operator`: a short-form template as a PyTorch operator."""

import math
from collections.abc import Sequence
from typing import Literal

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

from algorithms import KernelTemplate, Tensor, flatten
from concepts import FP32, Strided
from tests.kernel_templates.samples import Axpy, SumAndMax, Tile
from tilewright.torch import make_operator

X = torch.arange(60.0).reshape(3, 4, 5) % 7
axpy, sum_and_max = make_operator(Axpy), make_operator(SumAndMax)


class FillConstant(KernelTemplate[Tile]):
    """Its settings decide the output, and it needs the input's sizes as real integers."""

    source_text = "kernel void fill(output y, real value) { y_store(get_global_id(0), value); }"

    def run(
        self,
        x: Tensor[FP32, Strided],
        sizes: int | Sequence[int] = 2,
        mode: Literal["one", 'say "two"'] = 'say "two"',
        limit: float | None = None,
        factors: tuple[int, ...] = (1, 1),
    ) -> Tensor[FP32, Strided]:
        shape = [int.bit_length(x.shape[0]), *([sizes] if isinstance(sizes, int) else sizes)]
        y = self.empty(Tensor[FP32, Strided], shape)
        value = min(1 if mode == "one" else 2, limit or 9) * math.prod(factors)
        self.launch("fill", math.prod(shape), 1, y=flatten(y, range(len(shape))), value=value)
        return y

    @staticmethod
    def compute_reference(**arguments): ...


@pytest.mark.parametrize(
    "x", [X, X.permute(2, 0, 1), X[:, 1:2, ::2], X[0, 0].expand(2, 5), X[0, 0, 1], X[:, :0]]
)
def test_any_strides_give_pytorchs_values_and_pass_opcheck(x):
    torch.testing.assert_close(axpy(x, x, 3), 4 * x, check_stride=x.numel() > 0)
    torch.library.opcheck(axpy, (x, None, 3.0), test_utils=("test_schema", "test_faketensor"))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int32, torch.float8_e4m3fn])
def test_each_tensor_has_its_own_type(dtype):
    result = axpy(X.to(dtype), X[0].double())
    assert result.dtype == dtype
    assert torch.equal(result.float(), X + X[0])


def test_settings_and_several_outputs():
    total, largest = sum_and_max(X.half().ravel(), part_count=6, is_mean=True)
    torch.testing.assert_close((total, largest), (X.mean(), X.half().max()))
    torch.library.opcheck(sum_and_max, (X.ravel(),), {"part_count": 6})
    fill = make_operator(FillConstant, "tests::fill")
    assert torch.equal(torch.ops.tests.fill(X), torch.full((2, 2), 2.0))
    assert torch.equal(fill(X, [3, 4], "one", 0.5, [2, 3]), torch.full((2, 3, 4), 3.0))
    torch.library.opcheck(fill, (X, [3]))


def test_one_graph_serves_every_size():
    def function(x, y):
        z = axpy(x.T, y, alpha=2)
        return z, *sum_and_max(z.reshape(-1))

    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(function, backend=counter, fullgraph=True, dynamic=True)
    for rows, columns in (3, 4), (5, 9), (70, 33):
        x, y = torch.ones(rows, columns), torch.arange(rows) * 1.0
        torch.testing.assert_close(compiled(x, y), function(x, y), check_stride=True)
    assert counter.frame_count == 1


@pytest.mark.exhaustive
def test_inductor_compiles_it():
    compiled = torch.compile(lambda x: axpy(x.mT + 1, alpha=2) * 3, fullgraph=True, dynamic=True)
    torch.testing.assert_close(compiled(X), (X.mT + 1) * 6)


def test_backward_raises_until_a_formula_is_registered():
    operator, x = make_operator(Axpy, "tests::axpy"), X.clone().requires_grad_()
    assert make_operator(Axpy, "tests::axpy") is operator
    with pytest.raises(RuntimeError, match="no autograd formula"):
        operator(x).sum().backward()
    operator.register_autograd(
        lambda ctx, gradient: (operator(gradient, None, ctx.alpha), None, None),
        setup_context=lambda ctx, inputs, output: setattr(ctx, "alpha", inputs[2]),
    )
    operator(x, None, 3).sum().backward()
    assert (x.grad == 3).all()
    torch.library.opcheck(operator, (x, None, 3.0))


def test_invalid_arguments_are_named():
    with pytest.raises(TypeError, match=r"y is torch\.int64"):
        axpy(X, X.long())
    with pytest.raises(ValueError, match="does not broadcast"):
        axpy(X, X[:2])
    with pytest.raises(ValueError, match="takes CPU tensors, but y is on meta"):
        axpy(X, X.to("meta"))

    class Unrepresentable(FillConstant):
        def run(self, x: Tensor[FP32, Strided], options: int | str) -> Tensor[FP32, Strided]: ...

    with pytest.raises(TypeError, match="the setting options has the type"):
        make_operator(Unrepresentable)


def test_an_unsupported_dtype_error_names_the_declared_dtype():
    with pytest.raises(TypeError, match=r"x is torch\.int64; expected torch\.float32$"):
        make_operator(FillConstant)(X.long())

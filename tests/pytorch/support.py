"""Helpers for exact comparison with PyTorch, on operands that are small integers."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode


def make_tensor(*shape, dtype=torch.float32):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randint(-2, 3, shape, generator=generator).to(dtype).requires_grad_()


def fill_parameters(model):
    model.load_state_dict({name: make_tensor(*t.shape) for name, t in model.state_dict().items()})
    return model


def compute_result_and_gradients(function, *tensors):
    result = function(*tensors)
    dy = make_tensor(*result.shape, dtype=result.dtype).detach()
    return result, *torch.autograd.grad(result, tensors, dy)


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def assert_equal_with_gradients(function, reference, *tensors):
    actual, expected = (compute_result_and_gradients(f, *tensors) for f in (function, reference))
    assert_equal(actual, expected)


def record_operators(function, *arguments):
    """Returns the names of the tilewright operators that a call runs, in order."""
    names = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            names.append(operator.name())
            return operator(*args, **(kwargs or {}))

    with Recorder():
        function(*arguments)
    return [name.removeprefix("tilewright::") for name in names if "tilewright" in name]

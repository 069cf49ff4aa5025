"""Results and gradients have the strides that eager PyTorch gives, for any operand strides."""

import random

import pytest
import torch
from torch.nn import functional

import tilewright.torch as twt
from tilewright.torch.launchers import get_launcher

CASE_COUNT = 100


@pytest.fixture(autouse=True)
def disable_kernels(monkeypatch):
    """Strides are chosen before the launch, and every case would build three kernels."""
    launcher = get_launcher(-1)
    monkeypatch.setattr(launcher, "takes_pointers", False)
    monkeypatch.setattr(launcher, "run_array_function", lambda function, out, **_: out.zero_())


def make_strided_tensor(rng, shape, dtype):
    """Returns a tensor with a random axis order, which may be sliced or broadcast on one axis."""
    axes = list(range(len(shape)))
    order = rng.choice([axes, [0, *axes[2:], *axes[1:2]], rng.sample(axes, len(axes))])
    axis = rng.choice(axes)
    storage_shape = list(shape)
    storage_shape[axis] = rng.choice([shape[axis], shape[axis], 2 * shape[axis], 1])
    tensor = torch.empty_permuted(storage_shape, order, dtype=dtype).zero_()
    if storage_shape[axis] > shape[axis]:
        tensor = tensor[(slice(None),) * axis + (slice(None, None, 2),)]
    return tensor.expand(shape).detach().requires_grad_()


def draw_problem(rng, rank):
    """Returns the input's shape, the weight's shape and the keywords. Rank 0 is `linear`."""
    if rank == 0:
        features = rng.choice([1, 3])
        return [*rng.choices([1, 2, 3], k=rng.randrange(4)), features], [4, features], {}
    groups, channels = rng.choice([1, 1, 2]), rng.choice([1, 2, 3])
    filter_size = [rng.choice([2, 3]), *rng.choices([1, 2, 3], k=rank - 1)]
    padding = rng.choice([0, 1, "same"])
    keywords = {"padding": padding, "groups": groups, "dilation": rng.choice([1, 1, 2])}
    batch = rng.choice([[], [1], [2], [17]])
    input_shape = [*batch, groups * channels, *rng.choices([5, 6], k=rank)]
    return input_shape, [2 * groups, channels, *filter_size], keywords


def get_significant_strides(tensor):
    return [stride for stride, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1]


@pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")
@pytest.mark.parametrize(
    ("rank", "name"), list(enumerate(["linear", "conv1d", "conv2d", "conv3d"]))
)
def test_strides_equal_pytorchs(rank, name):
    def compute_strides(module):
        result = getattr(module, name)(*operands, **keywords)
        gradients = torch.autograd.grad(result, operands, torch.zeros_like(result))
        return [get_significant_strides(tensor) for tensor in (result, *gradients)]

    rng = random.Random(rank)
    for _ in range(CASE_COUNT):
        *shapes, keywords = draw_problem(rng, rank)
        dtype = rng.choice([torch.float32, torch.float64, torch.bfloat16])
        operands = [make_strided_tensor(rng, shape, dtype) for shape in shapes]
        description = dtype, shapes, [operand.stride() for operand in operands], keywords
        assert compute_strides(twt) == compute_strides(functional), description

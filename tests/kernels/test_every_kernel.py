"""The error bound, over random shapes, layouts and types, on the kernels that support them."""

import random

import pytest
from hypothesis import Phase, given, seed, settings

from tests.kernel_cases import conv_cases, find_supporting_kernels, matmul_cases

OPERATIONS = {
    "matmul": matmul_cases(),
    **{name: conv_cases(name) for name in ("conv", "conv_backward_data", "conv_backward_weight")},
}


def check_random_cases(operation, seed_value, example_count, select_kernels):
    # Each example builds programs, which makes shrinking far too slow.
    @seed(seed_value)
    @settings(max_examples=example_count, phases=[Phase.generate])
    @given(OPERATIONS[operation])
    def check_case(case):
        case.check()
        for kernel in select_kernels(find_supporting_kernels(case.get_problem())):
            case.check(kernel)

    check_case()


def sample_one_per_family(kernels):
    shuffled = random.Random(len(kernels)).sample(kernels, len(kernels))
    return {kernel.family: kernel for kernel in shuffled}.values()


@pytest.mark.slow
@pytest.mark.parametrize("operation", OPERATIONS)
def test_default_kernel_and_one_of_each_family_are_correct(operation):
    check_random_cases(operation, 0, 8, sample_one_per_family)


@pytest.mark.exhaustive
@pytest.mark.parametrize("operation", OPERATIONS)
def test_every_supporting_kernel_is_correct(operation):
    check_random_cases(operation, 1, 5, list)

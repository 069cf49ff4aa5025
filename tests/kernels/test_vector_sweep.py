"""The vector engine on random problems, with blocks so small that every loop has a remainder."""

import itertools

import attrs
import pytest
from hypothesis import Phase, given, seed, settings

from algorithms import Vector, build
from algorithms.opencl.devices import resolve
from tests.kernel_cases import conv_cases, matmul_cases
from tilewright.verification.scratch import ScratchOperands

pytestmark = pytest.mark.skipif(resolve().target.is_gpu, reason="the vector engine is for CPUs")

DESCRIPTORS = (
    Vector(m_per_block=96, n_per_block=32, k_per_block=64),
    Vector(rows=4, vectors=3, m_per_block=40, n_per_block=48, k_per_block=512),
    Vector(rows=5, m_per_block=265, n_per_block=16, k_per_block=32),
    Vector(m_per_block=48, n_per_block=64, k_per_block=96, transposed=True),
    Vector(rows=12, vectors=1, m_per_block=24, n_per_block=16, k_per_block=128),
)


@pytest.mark.exhaustive
@pytest.mark.parametrize("operation", ["conv", "conv_backward_data", "conv_backward_weight", None])
def test_random_problem_matches_reference_with_and_without_constants(operation):
    variants = itertools.cycle(itertools.product(DESCRIPTORS, (False, True)))

    @seed(0)
    @settings(max_examples=20, phases=[Phase.generate])
    @given(conv_cases(operation) if operation else matmul_cases())
    def check_case(case):
        descriptor, has_constants = next(variants)
        problem = case.get_problem()
        problem = attrs.evolve(problem, constants=problem.roles[:2] if has_constants else ())
        plan = build(problem.signature, descriptor).Instance.plan(problem)
        verdict = ScratchOperands(problem).verify_plan(plan)
        assert verdict, (problem.store_key, descriptor, verdict.objections)

    check_case()

"""The matrix-vector family. It accepts every signature."""

from collections.abc import Iterator

from algorithms.families.common.limits import (
    check_at_most,
    check_multiple,
    check_one_of,
    check_positive,
)
from algorithms.families.gemv import search_space
from algorithms.families.gemv.descriptor import Gemv
from algorithms.families.gemv.engine import GemvEngine, SingleItemEngine, WorkGroupEngine
from algorithms.problems import AnyProblem
from algorithms.runtime.loader import DeviceOrTarget
from algorithms.typed.contraction_family import ContractionFamily
from algorithms.typed.contraction_kernel import AnyKernel
from algorithms.typed.kernel import get_problem_target
from algorithms.typed.traits import ContractionTraits
from concepts import AnySignature, GemvAlgorithm

_MAX_STEP_PRODUCTS = 512  # They are unrolled, so this bounds the build time.
_MAX_M_PER_BLOCK = 64
_K_THREAD_COUNTS = tuple(2**power for power in range(11))


class GemvTraits(ContractionTraits):
    algorithm: Gemv
    width: int
    rows: int
    streams: int
    vectors: int
    n_threads: int
    k_threads: int
    transposed: bool


class GemvFamily(ContractionFamily[GemvAlgorithm, GemvTraits]):
    name = "Gemv"
    concept = GemvAlgorithm
    descriptor = Gemv
    traits = GemvTraits

    def limits(self, traits: GemvTraits) -> Iterator[str]:
        algorithm = traits.algorithm
        if objections := check_positive(algorithm):
            yield from objections
            return
        product_count = algorithm.rows * algorithm.streams * algorithm.vectors
        yield from check_one_of("width", algorithm.width, (2, 4, 8, 16))
        yield from check_at_most("rows × streams × vectors", product_count, _MAX_STEP_PRODUCTS)
        yield from check_one_of("k_threads", algorithm.k_threads, _K_THREAD_COUNTS)
        yield from check_at_most("m_per_block", algorithm.m_per_block, _MAX_M_PER_BLOCK)
        yield from check_multiple("m_per_block", algorithm.m_per_block, "rows", algorithm.rows)
        if algorithm.block_size > 1:
            context = "in a work-group of several work-items"
            yield from check_one_of("m_per_block", algorithm.m_per_block, [algorithm.rows], context)

    def engine(self, traits: GemvTraits) -> GemvEngine:
        engine = SingleItemEngine if traits.block_size == 1 else WorkGroupEngine
        return engine(traits.algorithm)

    def instances(self, signature: AnySignature) -> Iterator[AnyKernel]:
        for algorithm in search_space.enumerate_instances(signature):
            yield self.build(signature, algorithm).Instance

    def candidates(self, problem: AnyProblem, device: DeviceOrTarget) -> Iterator[AnyKernel]:
        target = get_problem_target(problem, device)
        if problem.signature and not target.is_gpu:
            for algorithm in search_space.enumerate_cpu_candidates(problem, target):
                yield self.build(problem.signature, algorithm).Instance

    def tuning_candidates(self, problem: AnyProblem, device: DeviceOrTarget) -> Iterator[AnyKernel]:
        """No GPU has run the work-group mapping, so only the tuner, which verifies, selects it."""
        if problem.signature and get_problem_target(problem, device).is_gpu:
            for algorithm in search_space.enumerate_gpu_candidates(problem):
                yield self.build(problem.signature, algorithm).Instance


GemvBuilder = GemvFamily()

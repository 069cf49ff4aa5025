"""CK's mock kernel, and a family whose kernels have injected faults."""

from typing import Protocol

import attrs

import tilewright as tw
from algorithms import ContractionFamily, ContractionTraits
from algorithms.families.reference.engine import ReferenceEngine
from algorithms.opencl.engine import Workload
from concepts import Concept


def make_test_key(tile_m=256, tile_n=256, tile_k=32, gfx_arch="gfx942"):
    algorithm = tw.KernelKey.Algorithm(tile_shape=(tile_m, tile_n, tile_k))
    return tw.KernelKey(algorithm=algorithm, gfx_arch=gfx_arch)


@attrs.define
class MockKernel:
    key: tw.KernelKey
    name: str
    supports_all: bool = True
    runs: int = 0

    def get_key(self):
        return self.key

    def get_name(self):
        return self.name

    def supports(self, problem):
        pairs = zip((problem.m, problem.n, problem.k), self.key.algorithm.tile_shape, strict=True)
        return problem.is_valid() and (self.supports_all or not any(n % t for n, t in pairs))

    def run(self, a, b, c, ds, problem):
        self.runs += 1
        return 1.0

    def validate(self, a, b, c, ds, problem, tolerance):
        return True


class FaultyAlgorithm(Concept, Protocol):
    @property
    def fault(self) -> str: ...


@attrs.frozen
class Faulty:
    fault: str


@attrs.frozen
class FaultyEngine(ReferenceEngine):
    """The reference engine with an injected `fault`. Its cost estimate is zero."""

    fault: str

    def workload(self, contraction, target):
        return Workload(tiles=1, slots=1, k_step=1, step_seconds=0)

    def launch(self, contraction, target):
        launch = super().launch(contraction, target)
        wrong_source = launch.source.replace("acc_t sum = 0;", "acc_t sum = output == 5;")
        changes = {
            "unbuildable": {"source": f"{launch.source}\nnot OpenCL C"},
            "unlaunchable": {"block": (2**20,)},
            "wrong": {"source": wrong_source},
            "lazy": {"groups": (1,)},
        }
        return attrs.evolve(launch, **changes.get(self.fault, {}))


class FaultyFamily(ContractionFamily[FaultyAlgorithm, ContractionTraits]):
    name = "Faulty"
    concept = FaultyAlgorithm
    descriptor = Faulty
    traits = ContractionTraits

    def engine(self, traits):
        return FaultyEngine(traits.algorithm.fault)

    def instances(self, signature):
        return [self.kernel(signature, fault) for fault in self.offers]

    def kernel(self, signature, fault):
        return self.build(signature, Faulty(fault)).Instance

"""The base of the families that compute only convolutions, in all three directions."""

from collections.abc import Iterable, Iterator
from typing import ClassVar

from algorithms.opencl.target import Target
from algorithms.problems import AnyProblem, ConvProblem
from algorithms.runtime.loader import DeviceOrTarget
from algorithms.typed.contraction_family import ContractionFamily
from algorithms.typed.contraction_kernel import AnyKernel
from algorithms.typed.kernel import get_problem_target
from algorithms.typed.traits import CONVOLUTIONS, ContractionTraits
from concepts import AnySignature, Direction


class ConvFamily[Alg, Tr: ContractionTraits](ContractionFamily[Alg, Tr, Direction]):
    """It ships one instance, and takes its candidates from `enumerate_descriptors`."""

    operations = CONVOLUTIONS
    shipped_descriptor: ClassVar[object]

    def enumerate_descriptors(self, problem: ConvProblem, target: Target) -> Iterable[Alg]:
        """For a problem that is not empty, and whose signature the family admits."""
        raise NotImplementedError

    def instances(self, signature: AnySignature) -> Iterator[AnyKernel]:
        yield self.build(signature, self.shipped_descriptor).Instance

    def candidates(self, problem: AnyProblem, device: DeviceOrTarget) -> Iterator[AnyKernel]:
        signature = problem.signature
        if not (isinstance(problem, ConvProblem) and signature and problem.num_ops()):
            return
        if self.admits_signature(signature):
            target = get_problem_target(problem, device)
            for descriptor in self.enumerate_descriptors(problem, target):
                yield self.build(signature, descriptor).Instance

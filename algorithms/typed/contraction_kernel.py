"""The base of GEMM and convolution kernels, which schedule problems with their family's engine."""

import functools
from collections.abc import Iterable
from typing import Any, ClassVar, cast

from typing_extensions import TypeVar

from algorithms.opencl.engine import Engine
from algorithms.opencl.target import Target
from algorithms.problems import AnyProblem
from algorithms.runtime.backend import Backend
from algorithms.scheduling import scheduler
from algorithms.scheduling.schedule import Schedule
from algorithms.typed.driver_verification import verify_engine
from algorithms.typed.kernel import Kernel
from algorithms.typed.traits import ContractionTraits, InterfaceTraits, Operation
from concepts import AnySignature, TensorSpec
from reflect import Traits

Tr_co = TypeVar("Tr_co", bound=Traits, covariant=True, default=ContractionTraits)


class ContractionKernel(Kernel[Tr_co]):
    """The common base of `Gemm` and the three convolution interfaces."""

    operation: ClassVar[Operation]
    signature: ClassVar[AnySignature]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "template_arguments" in vars(cls):
            first_type, *rest = cls.template_arguments
            specs = list(map(TensorSpec, rest[:3], (first_type, *rest[3:5]), rest[5:]))
            if direction := cls.operation.direction:
                by_role = dict(zip(("input", "weight", "output"), specs, strict=True))
                specs = [by_role[role] for role in direction.roles]
            cls.traits = cast(Any, InterfaceTraits(cls.operation, *specs))

    @classmethod
    def engine(cls) -> Engine:
        engine: Engine = cls.family.engine(cls.traits)
        return engine

    @classmethod
    def _find_objections(cls, problem: AnyProblem, target: Target) -> Iterable[str]:
        return scheduler.find_objections(cls.engine(), problem, target)

    @classmethod
    def _estimate_seconds(cls, problem: AnyProblem, target: Target) -> float:
        return scheduler.estimate_seconds(cls.engine(), problem, target)

    @classmethod
    def _make_schedule(cls, problem: AnyProblem, target: Target) -> Schedule:
        return scheduler.make_schedule(cls.engine(), problem, target)

    @classmethod
    def _verify_in_child_process(cls, problem: AnyProblem, device: Backend) -> None:
        find_objections = functools.partial(cls.family.problem_objections, cls.traits)
        verify_engine(cls.engine(), cls.instance_string("short"), problem, device, find_objections)


AnyKernel = type[ContractionKernel[ContractionTraits]]

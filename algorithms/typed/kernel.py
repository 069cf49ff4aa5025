"""What every kernel class that runs on the launch path can do, whatever it computes."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, TypeVar

from algorithms.opencl.target import Target
from algorithms.problems import BaseProblem
from algorithms.runtime.backend import Backend, DeviceLike
from algorithms.runtime.loader import DeviceOrTarget, get_target, resolve_device
from algorithms.runtime.plan import Plan
from algorithms.scheduling.schedule import Schedule
from concepts import Verdict
from reflect import HasTraits, Template

Tr_co = TypeVar("Tr_co", covariant=True)


class Kernel(HasTraits[Tr_co], metaclass=Template):
    """The base of the kernel interfaces. Its family is a `KernelFamily`.

    In these methods, a `device` of None means the problem's, and a problem that has no signature
    takes the kernel's. With a `Target` in place of a device, no backend is loaded.
    """

    problem_type: ClassVar[type[BaseProblem]]

    def __init__(self) -> None:
        if not hasattr(self, "family"):
            raise TypeError(f"{type(self).__name__} is an interface; a builder makes its kernels")

    def __repr__(self) -> str:
        return f"{self.instance_string()}()"

    @classmethod
    def supports(cls, problem: BaseProblem, device: DeviceOrTarget = None) -> Verdict:
        """Whether the kernel can run the problem on the device, with every reason why not."""
        if mismatches := tuple(cls._find_mismatches(problem)):
            return Verdict(mismatches)
        problem = cls._complete_problem(problem)
        if objections := tuple(cls.family.problem_objections(cls.traits, problem)):
            return Verdict(objections)
        return Verdict(tuple(cls._find_objections(problem, get_problem_target(problem, device))))

    @classmethod
    def estimate(cls, problem: BaseProblem, device: DeviceOrTarget = None) -> float:
        """Seconds for a problem that it supports, by a model that is good for ranking kernels."""
        target = get_problem_target(problem, device)
        return cls._estimate_seconds(cls._complete_problem(problem), target)

    @classmethod
    def schedule(cls, problem: BaseProblem, device: DeviceOrTarget = None) -> Schedule:
        """The launches and workspaces that run the problem. Nothing is built."""
        if not (verdict := cls.supports(problem, device)):
            headline = f"{cls.instance_string('short')} cannot run this problem:"
            raise ValueError("\n  ".join((headline, *verdict.objections)))
        target = get_problem_target(problem, device)
        return cls._make_schedule(cls._complete_problem(problem), target)

    @classmethod
    def source(cls, problem: BaseProblem, device: DeviceOrTarget = None) -> str:
        """The OpenCL C that runs the problem, with notes on how to launch it."""
        return cls.schedule(problem, device).format_source(cls.instance_string())

    @classmethod
    def plan(cls, problem: BaseProblem, device: DeviceLike = None) -> Plan:
        """Builds the programs for a problem. The plan then runs it any number of times."""
        device = resolve_device(problem.device if device is None else device)
        schedule = cls.schedule(problem, device)
        cls.verify_on_driver(problem, device)
        return Plan(cls.instance_string(), device, schedule)

    @classmethod
    def verify_on_driver(cls, problem: BaseProblem, device: Backend) -> None:
        """On an untested driver, raises `VerificationError` unless the kernel is right there."""
        if not device.has_tested_driver and problem.num_ops():
            cls._verify_in_child_process(cls._complete_problem(problem), device)

    # An interface defines these four. Each takes a problem with the kernel's signature.

    @classmethod
    def _find_objections(cls, problem: Any, target: Target) -> Iterable[str]:
        raise NotImplementedError

    @classmethod
    def _estimate_seconds(cls, problem: Any, target: Target) -> float:
        raise NotImplementedError

    @classmethod
    def _make_schedule(cls, problem: Any, target: Target) -> Schedule:
        raise NotImplementedError

    @classmethod
    def _verify_in_child_process(cls, problem: Any, device: Backend) -> None:
        raise NotImplementedError

    @classmethod
    def _complete_problem(cls, problem: BaseProblem) -> BaseProblem:
        return problem.with_signature(cls.signature) if problem.signature is None else problem

    @classmethod
    def _find_mismatches(cls, problem: BaseProblem) -> Iterator[str]:
        if not isinstance(problem, cls.problem_type):
            expected, found = cls.problem_type.__name__, type(problem).__name__
            yield f"a {cls.family.brief(cls.traits)} kernel takes a {expected}, not a {found}"
            return
        yield from problem.find_objections(cls.signature)
        if problem.signature is not None and problem.signature != cls.signature:
            yield from cls.family.find_signature_differences(cls.signature, problem.signature)


type KernelClass = type[Kernel[Any]]


def get_problem_target(problem: BaseProblem, device: DeviceOrTarget) -> Target:
    """The target of `device`, or of the problem's device if that is None."""
    return get_target(problem.device if device is None else device)

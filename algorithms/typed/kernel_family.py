"""The base of the families whose kernels the dispatcher, the profiler and the tuner can choose."""

from collections.abc import Iterable, Iterator
from typing import Any

from algorithms.problems import BaseProblem
from algorithms.runtime.loader import DeviceOrTarget
from algorithms.typed.kernel import KernelClass
from reflect import Family, families, format_value


class KernelFamily[S, Alg, K](Family[S, Alg, K]):
    """A family whose interfaces derive from `Kernel`."""

    def problem_objections(self, traits: Any, problem: Any) -> Iterable[str]:
        """Objections to a problem of the right signature, whatever the device."""
        return ()

    def instances(self, signature: S) -> Iterable[KernelClass]:
        """The shipped kernels for a signature to which the family has no objection."""
        return ()

    def candidates(self, problem: Any, device: DeviceOrTarget) -> Iterable[KernelClass]:
        """The kernels among which the dispatcher and the tuner choose. Not all need support it."""
        signature = problem.signature
        return self.instances(signature) if signature and self.admits_signature(signature) else ()

    def tuning_candidates(self, problem: Any, device: DeviceOrTarget) -> Iterable[KernelClass]:
        """Further kernels that the tuner verifies and times, but that are never the default."""
        return ()

    def admits_signature(self, signature: S) -> bool:
        return next(self.signature_objections(signature), None) is None

    def find_signature_differences(self, own: S, other: S) -> Iterator[str]:
        own_traits, other_traits = (self.traits(self, each, None) for each in (own, other))
        for name in self.signature_parameters:
            found, expected = getattr(own_traits, name), getattr(other_traits, name)
            if found != expected:
                found, expected = format_value(found), format_value(expected)
                yield f"{name}: the kernel has {found} and the problem {expected}"


type AnyKernelFamily = KernelFamily[Any, Any, Any]


def get_families_for(signature: object) -> list[AnyKernelFamily]:
    """The registered families that take this class of signature."""
    return [f for f in families(KernelFamily) if isinstance(signature, f.signature_type)]


def find_instances(signature: Any) -> tuple[Any, ...]:
    """The shipped kernels of every family that admits the signature."""
    admitting = (f for f in get_families_for(signature) if f.admits_signature(signature))
    return tuple(dict.fromkeys(k for family in admitting for k in family.instances(signature)))


def enumerate_candidates(problem: BaseProblem) -> Iterator[KernelClass]:
    """Every family's candidates for a problem that has a signature, on the problem's device."""
    for family in get_families_for(problem.signature):
        yield from family.candidates(problem, None)

"""A kernel together with its split-K count, and CK's name for the pair: `Kernel+4`."""

import re
from typing import Self

import attrs

from algorithms.problems import BaseProblem
from algorithms.runtime.backend import DeviceLike
from algorithms.runtime.plan import Plan
from algorithms.typed.kernel import Kernel, KernelClass
from concepts import Verdict
from reflect import Style, from_string


@attrs.frozen
class Choice:
    """Without a `split_k`, the count is the problem's, or else the kernel's own."""

    kernel: KernelClass
    split_k: int | None = None

    @classmethod
    def parse(cls, name: str) -> Self:
        identifier, split_k = parse_split_suffix(name)
        kernel = from_string(identifier)
        if not issubclass(kernel, Kernel):
            raise TypeError(f"{identifier} cannot be dispatched, because it takes no problem")
        return cls(kernel, split_k)

    def name(self, style: Style = "underscore") -> str:
        suffix = "" if self.split_k is None else f"+{self.split_k}"
        return self.kernel.instance_string(style) + suffix

    def with_signature_of(self, problem: BaseProblem) -> Self:
        """The same algorithm under the problem's signature."""
        built = self.kernel.family.build(problem.signature, self.kernel.traits.algorithm)
        return attrs.evolve(self, kernel=built.Instance)

    def supports(self, problem: BaseProblem) -> Verdict:
        return self.kernel.supports(problem.with_split(self.split_k))

    def estimate(self, problem: BaseProblem) -> float:
        return self.kernel.estimate(problem.with_split(self.split_k))

    def source(self, problem: BaseProblem) -> str:
        return self.kernel.source(problem.with_split(self.split_k))

    def plan(self, problem: BaseProblem, device: DeviceLike = None) -> Plan:
        return self.kernel.plan(problem.with_split(self.split_k), device)


def parse_split_suffix(name: str) -> tuple[str, int | None]:
    """The name without its `+N`, and N."""
    # The lookbehind excludes a float such as 1e+20.
    match = re.search(r"(?<!\de)\+(\d{1,9})\s*$", name)
    return (name[: match.start()], int(match[1])) if match else (name, None)

"""The registry of the array functions, which offers the kernels of every registered family."""

from collections.abc import Iterator

from algorithms import AnyProblem
from tilewright.ck.instances import KernelInstance, TypedInstance, as_instance
from tilewright.ck.keys import KernelKey
from tilewright.ck.registry import Priority, Registry
from tilewright.selection import candidates
from tilewright.selection.choice import Choice
from tilewright.selection.explanation import Declined


class _FamilyRegistry(Registry):
    """Offers each family's `candidates`, ranked together with the kernels registered here."""

    def register_kernel(self, kernel: object, priority: int = Priority.NORMAL) -> bool:
        if kernel is not None and not isinstance(as_instance(kernel), TypedInstance):
            raise TypeError(f"the array functions can only run kernel classes, not {kernel!r}")
        is_new = super().register_kernel(kernel, priority)
        self._update_selection()
        return is_new

    def clear(self) -> None:
        super().clear()
        self._update_selection()

    def lookup(self, key: str | KernelKey) -> KernelInstance | None:
        """Find a registered kernel, or any kernel of a registered family by its instance string."""
        if registered := super().lookup(key):
            return registered
        try:
            choice = Choice.parse(key if isinstance(key, str) else key.encode_identifier())
        except (ValueError, TypeError):
            return None
        return TypedInstance(choice.kernel) if choice.split_k is None else None

    def get_offered(self, problem: AnyProblem) -> list[KernelInstance]:
        kernels = candidates.get_offered_kernels(problem.with_default_signature())
        registered = {i.kernel: i for i in self.get_all() if isinstance(i, TypedInstance)}
        return [registered.get(kernel) or TypedInstance(kernel) for kernel in kernels]

    def find_withheld(self, problem: AnyProblem) -> Iterator[Declined]:
        return candidates.find_withheld_kernels(problem.with_default_signature())

    def _update_selection(self) -> None:
        with self._lock:
            instances = (instance for instance, _ in self._kernels.values())
            candidates.set_extra_kernels(
                i.kernel for i in instances if isinstance(i, TypedInstance)
            )


default_registry = _FamilyRegistry()

"""A thread-safe set of kernels, indexed by identifier."""

import threading
from collections.abc import Callable, Iterable
from enum import IntEnum

from algorithms import AnyProblem
from tilewright.ck.instances import KernelInstance, as_instance, get_identifier
from tilewright.ck.keys import KernelKey
from tilewright.selection.explanation import Declined


class Priority(IntEnum):
    """Resolves duplicate identifiers at registration. It does not affect selection order."""

    LOW = 0
    NORMAL = 1
    HIGH = 2


class Registry:
    Priority = Priority

    def __init__(self) -> None:
        self._kernels: dict[str, tuple[KernelInstance, int]] = {}
        self._lock = threading.Lock()

    @staticmethod
    def instance() -> "Registry":
        """The global registry, which starts empty. The array functions do not use it."""
        return _GLOBAL_REGISTRY

    def register_kernel(self, kernel: object, priority: int = Priority.NORMAL) -> bool:
        """Register a kernel class or a `KernelInstance`, and return whether it was added.

        None is not added. A duplicate identifier is added only with a higher `priority`.
        """
        if kernel is None:
            return False
        instance = as_instance(kernel)
        identifier = get_identifier(instance)
        with self._lock:
            if identifier in self._kernels and priority <= self._kernels[identifier][1]:
                return False
            self._kernels[identifier] = instance, priority
        return True

    def lookup(self, key: str | KernelKey) -> KernelInstance | None:
        with self._lock:
            entry = self._kernels.get(key if isinstance(key, str) else key.encode_identifier())
        return entry[0] if entry else None

    def get_all(self) -> list[KernelInstance]:
        with self._lock:
            return [instance for instance, _ in self._kernels.values()]

    def filter(self, predicate: Callable[[KernelInstance], object]) -> list[KernelInstance]:
        return [instance for instance in self.get_all() if predicate(instance)]

    def size(self) -> int:
        return len(self._kernels)

    def clear(self) -> None:
        with self._lock:
            self._kernels.clear()

    def get_offered(self, problem: AnyProblem) -> list[KernelInstance]:
        """Return the kernels that a dispatcher considers. Some may not support `problem`."""
        return self.get_all()

    def find_withheld(self, problem: AnyProblem) -> Iterable[Declined]:
        """Return the kernels that `get_offered` omits, with the reasons, for explanations."""
        return ()


_GLOBAL_REGISTRY = Registry()

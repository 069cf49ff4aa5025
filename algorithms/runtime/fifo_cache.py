"""A bounded cache whose lookups cost no more than a dictionary's."""

import threading
from collections.abc import Callable


class FifoCache[V](dict[object, V]):
    """Holds at most `limit` entries. `insert` evicts the oldest.

    `generation` counts the calls of `clear`, after which whatever was derived is stale too.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.generation = 0
        self._lock = threading.Lock()

    def insert(self, key: object, value: V) -> V:
        with self._lock:
            self[key] = value
            if len(self) > self.limit:
                del self[next(iter(self))]
        return value

    def remove_where(self, predicate: Callable[[object, V], bool]) -> None:
        with self._lock:
            for key in [key for key, value in self.items() if predicate(key, value)]:
                del self[key]

    def clear(self) -> None:
        with self._lock:
            super().clear()
            self.generation += 1

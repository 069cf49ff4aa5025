"""Replaying a sequence of launches as one CUDA graph."""

import weakref
from collections.abc import Callable, Hashable

from algorithms.cuda.context import PrimaryContext
from algorithms.cuda.driver import api, call_driver
from algorithms.runtime.fifo_cache import FifoCache

_MAX_KEYS = 256


class GraphCache:
    """A graph holds its launches' addresses, so it is captured once a key has recurred.

    One thread at a time may use the cache.
    """

    def __init__(self, context: PrimaryContext) -> None:
        self._context = context
        self._graphs: FifoCache[_Graph | None] = FifoCache(_MAX_KEYS)

    def run_launches(self, key: Hashable, launch: Callable[[int], object], stream: int) -> None:
        """Has the effect of `launch(stream)`, whose launches `key` must determine."""
        if key not in self._graphs:
            self._graphs.insert(key, None)
            launch(stream)
            return
        with self._context.make_current():
            graph = self._graphs[key] or self._graphs.insert(key, _Graph(launch))
            assert graph is not None
            call_driver("cuGraphLaunch", graph.executable, stream)


class _Graph:
    def __init__(self, launch: Callable[[int], object]) -> None:
        # The caller's stream may be the default one, which cannot be captured.
        stream = call_driver("cuStreamCreate", api.CUstream_flags.CU_STREAM_NON_BLOCKING)
        try:
            mode = api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            call_driver("cuStreamBeginCapture", stream, mode)
            try:
                launch(int(stream))
            finally:
                graph = call_driver("cuStreamEndCapture", stream)
            try:
                self.executable = call_driver("cuGraphInstantiate", graph, 0)
            finally:
                call_driver("cuGraphDestroy", graph)
        finally:
            call_driver("cuStreamDestroy", stream)
        # The driver defers the destruction of a graph that is still running.
        weakref.finalize(self, api.cuGraphExecDestroy, self.executable).atexit = False

"""Records the stages that compiled graphs run, for `explain` and `tune`."""

import contextlib
import contextvars
from collections.abc import Iterator, Mapping, Sequence

import attrs
from torch import fx

from tilewright.torch.compiler.partition import is_alias
from tilewright.torch.compiler.program import Program
from tilewright.torch.compiler.remainder import Remainder
from tilewright.torch.compiler.translation import get_operator_name

_TIMED_RUN_COUNT = 3


@attrs.frozen
class ProgramRecord:
    program: Program
    seconds: tuple[float, ...]  # of each step


@attrs.frozen
class RemainderRecord:
    is_compiled: bool
    objections: tuple[tuple[str, str], ...]  # each operator, and why it is there


@attrs.define
class Recording:
    records: list[ProgramRecord | RemainderRecord] = attrs.Factory(list)

    def add_program(self, program: Program, input_addresses: Sequence[int]) -> None:
        """A program has no side effects, so it can be timed by running it again."""
        runs: list[list[float]] = [[] for _ in range(_TIMED_RUN_COUNT)]
        for seconds in runs:
            program.run(input_addresses, seconds)
        self.records.append(ProgramRecord(program, tuple(map(min, *runs))))

    def add_remainder(self, remainder: Remainder, objections: Mapping[fx.Node, str]) -> None:
        nodes = [x for x in remainder.stage.nodes if x in objections and not is_alias(x)]
        if nodes:
            named = tuple((get_operator_name(node), objections[node]) for node in nodes)
            self.records.append(RemainderRecord(remainder.is_compiled, named))


_recording = contextvars.ContextVar[Recording | None]("recording", default=None)
get_recording = _recording.get


@contextlib.contextmanager
def record_stages() -> Iterator[Recording]:
    token = _recording.set(recording := Recording())
    try:
        yield recording
    finally:
        _recording.reset(token)

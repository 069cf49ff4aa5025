"""Joining commands that span several lines of a log.

A command is reported only when the next one starts, because any line up to then may show that it
is incomplete. Its missing arguments must not be replaced by defaults.
"""

import re
from collections.abc import Iterable, Iterator

import attrs

from tilewright.problems.commands import (
    MAX_COMMAND_LENGTH,
    Command,
    find_commands,
    find_template_command,
)
from tilewright.problems.flags import is_flag
from tilewright.problems.tokens import CONTINUATION, normalize_line, tokenize_arguments

MAX_LINE_LENGTH = 1_000_000

# The secondary prompt of a shell transcript, as opposed to a redirection to a file.
_PROMPT = re.compile(r"^>>?\s+(?=-|\d+\s|\w+=)")
# What loggers put before each line: bracketed tags, timestamps, and labels such as "rank0:".
_LOG_PREFIX = re.compile(
    r"(?:(?:\[[^\]]*+\]:?|\d++[-/:][\w:.,+/-]*+|[\w.-]++:|[\w.-]*+\s*+\|)\s++)*+"
)
# MIOpen ends a logged command with one of these, whose value is a single digit.
_FINAL_MIOPEN_FLAGS = ("-t",), ("-M",)


@attrs.define
class _PendingCommand:
    """The latest command. It `is_adjacent` until a line of other text follows it."""

    line_number: int
    command: Command
    is_adjacent: bool = True
    error: str | None = None

    def is_mode_value(self, line: str) -> bool:
        """Whether `line` starts with the value of MIOpen's -m, which also names an operation."""
        tokens = self.command.tokens[: -1 if self.command.expects_continuation else None]
        return line.startswith("conv ") and tokens[-1:] in (("-m",), ("--mode",))

    def consume_line(self, line_number: int, line: str) -> None:
        """Appends a line's arguments, or records that they cannot be joined reliably."""
        command = self.command
        if self.error or command.is_terminated or not (self.is_adjacent or line.count("-") > 1):
            return
        line = _PROMPT.sub("", line)
        if command.expects_continuation:
            self._append_arguments(line)
            return
        prefix = _LOG_PREFIX.match(line)
        prefix_length = prefix.end() if prefix else 0
        tokens, _ = tokenize_arguments(line[prefix_length:])
        tokens = tokens[:-1] if tokens[-1:] == (CONTINUATION,) else tokens
        if not self._is_fragment(tokens):
            self.is_adjacent = False
        elif self.is_adjacent and not prefix_length and not self._may_split_number(tokens):
            self._append_arguments(line)
        else:
            self.error = (
                f"the command appears to continue on line {line_number}; put it on one line"
            )

    def _is_fragment(self, tokens: tuple[str, ...]) -> bool:
        """Whether a line that follows no continuation character holds the command's arguments."""
        is_continuation = self.command.syntax.is_continuation
        if not tokens:
            return False
        if not self.is_adjacent:  # Unrelated output is more likely, so the test is stricter.
            return self._starts_with_two_flags(tokens)
        if is_continuation(tokens):
            return True
        if len(tokens) == 1:
            return tokens[0].isdigit() and self.command.tokens[-2:-1] not in _FINAL_MIOPEN_FLAGS
        # The first token is a value or the end of a split token, unless it names another program.
        starts_with_value = (
            tokens[0][0].isdigit()
            or is_flag(self.command.tokens[-1])
            or len(self.command.tokens) == 1
            or (self.command.tokens[-1][-1].isalpha() and self._starts_with_two_flags(tokens[1:]))
            or (tokens[1].startswith("--") and is_continuation(tokens[1:2]))
        )
        return starts_with_value and is_continuation(tokens[1:])

    def _starts_with_two_flags(self, tokens: tuple[str, ...]) -> bool:
        flags, is_continuation = tokens[:4:2], self.command.syntax.is_continuation
        return len(flags) == 2 and all(is_flag(f) and is_continuation((f,)) for f in flags)

    def _may_split_number(self, tokens: tuple[str, ...]) -> bool:
        return tokens[0][0].isdigit() and not is_flag(self.command.tokens[-1])

    def _append_arguments(self, line: str) -> None:
        command = self.command
        tokens, is_terminated = tokenize_arguments(line)
        previous = command.tokens[:-1] if command.expects_continuation else command.tokens
        self.command = Command(command.syntax, previous + tokens, is_terminated)
        if self.command.length > MAX_COMMAND_LENGTH:
            self.command = attrs.evolve(self.command, is_terminated=True)

    def get_result(self) -> tuple[int, Command | str]:
        return self.line_number, self.error or self.command


def extract_commands(lines: Iterable[str]) -> Iterator[tuple[int, Command | str]]:
    """Each command, or the message of an error, with the number of its first line."""
    pending: _PendingCommand | None = None
    for line_number, raw_line in enumerate(lines, 1):
        is_oversized = len(raw_line) > MAX_LINE_LENGTH
        line = "" if is_oversized else normalize_line(raw_line)
        commands = (find_template_command(raw_line) or find_commands(line)) if line else []
        if pending and commands and pending.is_mode_value(line):
            commands = []
        if pending and (commands or is_oversized):
            yield pending.get_result()
            pending = None
        if is_oversized:
            yield line_number, f"the line exceeds the limit of {MAX_LINE_LENGTH:,} characters"
        elif commands:
            yield from ((line_number, command) for command in commands[:-1])
            pending = _PendingCommand(line_number, commands[-1])
        elif pending and line:
            pending.consume_line(line_number, line)
    if pending:
        yield pending.get_result()

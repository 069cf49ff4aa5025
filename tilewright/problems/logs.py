"""Reading the jobs in a log file."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import attrs
import webencodings

from tilewright.problems.commands import Command
from tilewright.problems.continuations import MAX_LINE_LENGTH, extract_commands
from tilewright.problems.jobs import Job

MAX_LOG_BYTES = 2**30
MAX_ERROR_COUNT = 20_000
MAX_DISTINCT_ERROR_COUNT = 1_000
MAX_INVALID_CHARACTERS = 3_000_000
_CHUNK_BYTES = 2**20


@attrs.frozen
class Log:
    """`jobs` maps each job to its line numbers, and `errors` pairs line numbers with messages.

    `skipped` counts the commands for other operations, such as `MIOpenDriver pool`.
    """

    jobs: dict[Job, list[int]] = attrs.Factory(dict)
    errors: list[tuple[int, str]] = attrs.Factory(list)
    skipped: Counter[str] = attrs.Factory(Counter)


def read_log(path: Path) -> Log:
    # An invalid byte in another program's output is replaced, so that the log is still read.
    chunks, encoding = webencodings.iter_decode(_read_chunks(path), "utf-8", errors="replace")
    log = parse_log(_split_lines(chunks))
    if not (log.jobs or log.errors):
        raise ValueError(f"{path}, read as {encoding.name}, has no convolution or GEMM command")
    return log


def parse_log(lines: Iterable[str]) -> Log:
    log = Log()
    # A training run repeats each command many times, so jobs and error messages are cached.
    cache: dict[Command | str, list[Job] | str] = {}
    distinct_error_count = invalid_character_count = 0
    for line_number, command in extract_commands(lines):
        if isinstance(command, Command) and (
            operation := command.syntax.find_other_operation(command.tokens)
        ):
            log.skipped[f"{command.syntax.program} {operation}"] += 1
            continue
        if (result := cache.get(command)) is None:
            result = cache[command] = command if isinstance(command, str) else _try_parse(command)
            distinct_error_count += isinstance(result, str)
        if not isinstance(result, str):
            for job in result:
                log.jobs.setdefault(job, []).append(line_number)
            continue
        log.errors.append((line_number, result))
        invalid_character_count += command.length if isinstance(command, Command) else 0
        if (
            len(log.errors) > MAX_ERROR_COUNT
            or distinct_error_count > MAX_DISTINCT_ERROR_COUNT
            or invalid_character_count > MAX_INVALID_CHARACTERS
        ):
            first_number, first_message = log.errors[0]
            raise ValueError(
                f"the log has too many invalid commands (the limits are {MAX_ERROR_COUNT:,} lines, "
                f"{MAX_DISTINCT_ERROR_COUNT:,} distinct commands and {MAX_INVALID_CHARACTERS:,} "
                f"characters); line {first_number}: {first_message}"
            )
    return log


def _try_parse(command: Command) -> list[Job] | str:
    try:
        return command.parse_jobs()
    except ValueError as error:
        return str(error)


def _read_chunks(path: Path) -> Iterator[bytes]:
    """A pipe reports no size, so the limit also applies to the bytes read."""
    file_size, bytes_read = path.stat().st_size, 0
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            bytes_read += len(chunk)
            if max(file_size, bytes_read) > MAX_LOG_BYTES:
                raise ValueError(f"{path} is too large; the limit is {MAX_LOG_BYTES:,} bytes")
            yield chunk


def _split_lines(chunks: Iterable[str]) -> Iterator[str]:
    """An oversized line is truncated to bound memory, but stays above `MAX_LINE_LENGTH`."""
    newline_decoder = io.IncrementalNewlineDecoder(None, translate=True)
    partial_line = ""
    for chunk in chunks:
        text = newline_decoder.decode(chunk.replace("\0", ""))  # A terminal ignores NUL too.
        *lines, partial_line = (partial_line[: MAX_LINE_LENGTH + 1] + text).split("\n")
        yield from lines
    yield partial_line

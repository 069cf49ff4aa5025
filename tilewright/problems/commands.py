"""Finding the commands in a line of text, and selecting the parser for each."""

import itertools
import re
from collections.abc import Callable, Sequence

import attrs

from algorithms.problems import BaseProblem
from tilewright.problems import blas_bench, ck_profiler, key_value, miopen, templates
from tilewright.problems.jobs import Job
from tilewright.problems.tokens import CONTINUATION, normalize_line, tokenize_arguments

MAX_COMMAND_LENGTH = 10_000
EXAMPLES = """\
  gemm m=1024 n=1024 k=1024 dtype=fp16
  conv n=8 c=64 k=64 size=56x56 filter=3x3 padding=1
  MIOpenDriver convfp16 -n 2 -c 8 -H 9 -W 9 -k 4 -y 3 -x 3 -F 1
  ckProfiler gemm_splitk 1 0 1 1 0 1 512 512 512 -1 -1 -1 4
  hipblaslt-bench -m 512 -n 256 -k 128 --transA T --precision bf16_r
  rocblas-bench -f gemm -r f32_r -m 512 -n 256 -k 128
  RmsNorm x=512x1024 weight=1024 dtype=fp16, once that template is imported"""


@attrs.frozen(eq=False)
class Syntax:
    """One program's command syntax. Each function takes a list of tokens.

    `is_continuation` tests whether a line consists of further arguments. `find_other_operation`
    names the operation of a command that is neither a GEMM nor a convolution.
    """

    program: str
    parse_jobs: Callable[[Sequence[str]], list[Job]]
    is_continuation: Callable[[Sequence[str]], bool]
    find_other_operation: Callable[[Sequence[str]], str | None] = lambda tokens: None


_KEY_VALUE = Syntax("tilewright", key_value.parse_jobs, key_value.is_continuation)
_TEMPLATE = Syntax("tilewright", templates.parse_jobs, lambda tokens: False)
_MIOPEN = Syntax(
    "MIOpenDriver", miopen.parse_jobs, miopen.FLAGS.is_continuation, miopen.find_other_operation
)
_CK_PROFILER = Syntax(
    "ckProfiler",
    ck_profiler.parse_jobs,
    ck_profiler.is_continuation,
    ck_profiler.find_other_operation,
)
_HIPBLASLT = Syntax(
    "hipblaslt-bench", blas_bench.parse_hipblaslt_jobs, blas_bench.HIPBLASLT_FLAGS.is_continuation
)
_ROCBLAS = Syntax(
    "rocblas-bench",
    blas_bench.parse_rocblas_jobs,
    blas_bench.ROCBLAS_FLAGS.is_continuation,
    blas_bench.find_other_rocblas_operation,
)
_SYNTAX_BY_PROGRAM = {
    syntax.program.lower(): syntax for syntax in (_MIOPEN, _CK_PROFILER, _HIPBLASLT, _ROCBLAS)
}
# A program's name starts a command only if arguments follow it, which excludes prose.
_PROGRAM = re.compile(
    r"""(MIOpenDriver|ckProfiler)(?:\.exe)?[\s,]++
            (?=conv(?:\w*\d)?\b | gemm\w*+\s*$ | grouped_conv_ | \w++[\s,]++[-\d\\])
        | (hipblaslt-bench|rocblas-bench)(?:\.exe)?[\s,]++(?=--?(?!h\b|help|version)\w | \\$)""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_BARE_OPERATION = re.compile(r"conv|gemm|matmul|grouped_conv", re.IGNORECASE)


@attrs.frozen
class Command:
    """`tokens` follow the program's name. `is_terminated` if a shell operator ends them."""

    syntax: Syntax
    tokens: tuple[str, ...]
    is_terminated: bool = False

    @property
    def expects_continuation(self) -> bool:
        return self.tokens[-1:] == (CONTINUATION,)

    @property
    def length(self) -> int:
        return sum(map(len, self.tokens))

    def parse_jobs(self) -> list[Job]:
        if self.length > MAX_COMMAND_LENGTH:
            raise ValueError(
                f"the command has {self.length:,} characters; the limit is {MAX_COMMAND_LENGTH:,}"
            )
        if self.expects_continuation:
            raise ValueError("the command ends in a line continuation, but no arguments follow")
        try:
            return self.syntax.parse_jobs(self.tokens)
        except TypeError as error:  # An invalid signature is caused by a value in the text.
            raise ValueError(str(error)) from error


def find_commands(line: str, *, is_explicit: bool = False) -> list[Command]:
    """The commands in a normalized line.

    Unless the line `is_explicit` input, an operation's name needs arguments to count as a command.
    """
    lowercase_line = line.lower()  # A substring test rejects most lines faster than `_PROGRAM`.
    has_program = any(map(lowercase_line.__contains__, _SYNTAX_BY_PROGRAM))
    if has_program and (parts := _PROGRAM.split(line)[1:]):
        programs = (first or second for first, second in zip(parts[::3], parts[1::3], strict=True))
        return [
            Command(_SYNTAX_BY_PROGRAM[name.lower()], *tokenize_arguments(text.replace(",", " ")))
            for name, text in zip(programs, parts[2::3], strict=True)
        ]
    if not _BARE_OPERATION.match(line):
        return []
    (operation, *arguments), is_terminated = tokenize_arguments(line)
    syntax = _infer_syntax(operation.lower(), " ".join(arguments[:3]), is_explicit)
    return [Command(syntax, (operation.lower(), *arguments), is_terminated)] if syntax else []


def find_template_command(raw_line: str, *, is_explicit: bool = False) -> list[Command]:
    """A line that starts with a template's name. Its values keep their quotes and parentheses."""
    words = raw_line.split(maxsplit=2)
    if not (words and templates.find_template(words[0]) and (is_explicit or "=" in raw_line)):
        return []
    tokens = itertools.takewhile(lambda token: not token.startswith("#"), raw_line.split())
    return [Command(_TEMPLATE, tuple(tokens), is_terminated=True)]


def _infer_syntax(operation: str, arguments: str, is_explicit: bool) -> Syntax | None:
    """The syntax of a command without a program name, from its first arguments."""
    if operation in miopen.DATA_TYPES and re.match(r"-[^-]|--\w", arguments):
        return _MIOPEN
    if operation == "gemm" and re.match(r"\d \d [\d\\]", arguments):
        return _CK_PROFILER
    if operation in key_value.OPERATIONS:
        first = arguments.partition(" ")[0].lower()
        is_command = re.match(r"\w+=|\d+[x×]\d|\\$", first) or first in key_value.DATA_TYPES_BY_NAME
        return _KEY_VALUE if is_explicit or is_command else None
    if operation in ck_profiler.OPERATIONS and (is_explicit or re.match(r"[\d\\]", arguments)):
        return _CK_PROFILER
    return _MIOPEN if operation in miopen.DATA_TYPES and arguments == CONTINUATION else None


def parse(text: str) -> list[Job]:
    """The jobs of a text that must contain a command. Line breaks count as spaces."""
    if len(text) > 100 * MAX_COMMAND_LENGTH:  # Refused before the cost of tokenizing it.
        raise ValueError(
            f"the text has {len(text):,} characters; the limit is {MAX_COMMAND_LENGTH:,}"
        )
    line = " ".join(filter(None, map(normalize_line, text.splitlines())))
    commands = find_template_command(text, is_explicit=True) or find_commands(
        line, is_explicit=True
    )
    if not commands:
        raise ValueError(f"cannot parse {line[:80]!r} as a problem. Examples:\n{EXAMPLES}")
    return [job for command in commands for job in command.parse_jobs()]


def parse_problem(text: str) -> BaseProblem:
    jobs = parse(text)
    if len(jobs) > 1:
        raise ValueError(f"the command has {len(jobs)} problems; select one with -F 1, 2 or 4")
    return jobs[0].problem_to_tune

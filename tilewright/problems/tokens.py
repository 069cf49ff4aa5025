"""Splitting a line of a log, a script or a document into a command's tokens."""

import re

from concepts.elementwise import GRAPH_PATTERN

CONTINUATION = "\\"
"""The final token of a line that ends in any shell's line continuation."""

# Zero-width characters and terminal escape sequences, also as JSON, syslog and `cat -v` print them.
_INVISIBLE = re.compile(
    r"(?:\x1b|\\u001[bB]|\\x1[bB]|[\\#]033|\^\[)(?:\[[0-?]*+[ -/]*+[@-~]|\(B)"
    r"|\x1b\][^\x07\x1b]*+(?:\x07|\x1b\\)|[\ufeff\u200b\x1a]"
)
_QUOTE = re.compile(r"""\\?["'`\u201c\u201d\u2018\u2019]""")
_DASH = re.compile(r"[\u2010-\u2014\u2212]")
# A redirection, or a line break escaped in a string, after which the flags go on.
_INTERRUPTION = re.compile(r"(?:(?<!\S)\d?>>?\s*+[^\s|;]++|(?:\\r)?\\n)\s*+(?=--?[a-zA-Z])")
# A shell operator, a closing bracket, a comment or an escaped line break. -# and -& are flags.
_TERMINATOR = re.compile(r"[|;<>)\]}]|(?<!-)&|(?<!\S)(?:\d>|#)|\\[rn]")
# The parentheses in a graph's name do not end a command.
_GRAPH_NAME = re.compile(GRAPH_PATTERN, re.IGNORECASE)


def normalize_line(line: str) -> str:
    """Removes escape sequences and quotes, and returns "" for a comment."""
    line = _INVISIBLE.sub("", line).strip()
    # An unpaired backtick is PowerShell's continuation; a paired one closes Markdown's inline code.
    if line.endswith(("\\", " ^")) or (line.endswith("`") and line.count("`") % 2):
        line = f"{line[:-1]} {CONTINUATION}"
    line = _DASH.sub("-", _QUOTE.sub("", line)).strip()
    return "" if line.startswith("#") else line


def tokenize_arguments(text: str) -> tuple[tuple[str, ...], bool]:
    """The tokens up to the end of the command, and whether more than a comment follows them."""
    text = _INTERRUPTION.sub(" ", text)
    terminator = _TERMINATOR.search(_GRAPH_NAME.sub(lambda name: "x" * len(name[0]), text))
    tokens = text[: terminator.start() if terminator else None].split()
    arguments = [token for token in tokens if token != CONTINUATION]
    has_shell_operator = terminator is not None and terminator[0][-1] in "|;&<>"
    if tokens[-1:] == [CONTINUATION] and not has_shell_operator:
        arguments.append(CONTINUATION)
    return tuple(arguments), terminator is not None and terminator[0] != "#"

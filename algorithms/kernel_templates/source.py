"""The author's OpenCL C: finding its kernels, and checking what the compiler cannot."""

import re
from collections.abc import Collection, Iterable, Mapping

import attrs

TENSOR_KINDS = "input", "output", "workspace"
INTEGER_KINDS = "int", "long", "index_t"
PARAMETER_KINDS = (*TENSOR_KINDS, *INTEGER_KINDS, "real", "operation")

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_KERNEL_HEADER = re.compile(r"\b(?:__)?kernel\s+void\s+(\w+)\s*\(([^)]*)\)\s*\{")
_CONDITION = re.compile(r"^[ \t]*#[ \t]*(?:el)?if\b(.*)", re.MULTILINE)
_PREDEFINED_PREFIXES = "_", "CL_", "cl_", "FP_FAST_", "FLT_", "DBL_", "INT_"


@attrs.frozen
class KernelFunction:
    """`parameters` maps each name to one of `PARAMETER_KINDS`. The rest are offsets in the text."""

    name: str
    location: str
    parameters: Mapping[str, str]
    start: int
    body_start: int
    end: int


class KernelSource:
    """A template's files, joined under `#line` directives so that errors give their lines."""

    def __init__(self, files: Iterable[tuple[str, str]]) -> None:
        self._text = "".join(f'#line 1 "{name}"\n{text}\n' for name, text in files)
        self._code = _COMMENT_OR_STRING.sub(lambda match: _blank(match[0]), self._text)
        self.identifiers = frozenset(re.findall(r"\w+", self._code))
        headers = _KERNEL_HEADER.finditer(self._code)
        self.functions = {header[1]: self._parse_function(header) for header in headers}

    def specialize_text(self, function: KernelFunction, header: str) -> str:
        """With the one-line `header` for that function's own, and without the other kernels."""
        text = self._text
        for other in reversed(self.functions.values()):
            end = other.body_start if other is function else other.end
            line_breaks = "\n" * text.count("\n", other.start, end)
            text = text[: other.start] + header * (other is function) + line_breaks + text[end:]
        return text

    def check_conditions(self, function: KernelFunction, defined: Collection[str]) -> None:
        """The preprocessor takes an unknown name in `#if` for 0, which would hide a misspelling."""
        known = {*defined, *re.findall(r"#\s*define\s+(\w+)", self._code)}
        others = [f for f in self.functions.values() if f is not function]
        for condition in _CONDITION.finditer(self._code):
            if any(other.start <= condition.start() < other.end for other in others):
                continue
            tested = {*re.findall(r"\bdefined\s*\(?\s*(\w+)", condition[1]), "defined"}
            for name in re.findall(r"\b[A-Za-z_]\w*", condition[1]):
                if name not in known | tested and not name.startswith(_PREDEFINED_PREFIXES):
                    raise TypeError(
                        f"{self._locate_offset(condition.start())}: #if tests {name}, which is "
                        f"not defined; the constants are {', '.join(sorted(defined))}"
                    )

    def _parse_function(self, header: re.Match[str]) -> KernelFunction:
        location, parameters = self._locate_offset(header.start()), {}
        for declaration in header[2].split(","):
            *kind, name = [word for word in declaration.split() if word != "const"] or [""]
            if len(kind) != 1 or kind[0] not in PARAMETER_KINDS or not name.isidentifier():
                raise TypeError(
                    f"{location}: the parameter {declaration.strip()!r} of {header[1]} must be a "
                    f"name after one of {', '.join(PARAMETER_KINDS)}"
                )
            parameters[name] = kind[0]
        depth = 1
        for brace in re.compile(r"[{}]").finditer(self._code, header.end()):
            if not (depth := depth + (1 if brace[0] == "{" else -1)):
                return KernelFunction(header[1], location, parameters, *header.span(), brace.end())
        raise TypeError(f"{location}: the body of {header[1]} has no closing brace")

    def _locate_offset(self, offset: int) -> str:
        *_, directive = re.compile(r'^#line 1 "(.*)"$', re.MULTILINE).finditer(
            self._text, 0, offset
        )
        return f"{directive[1]}:{self._text.count(chr(10), directive.end(), offset)}"


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)

"""Reads the PTX that NVRTC writes, as far as running it needs."""

import re
from dataclasses import dataclass
from pathlib import PurePath

_TYPE = re.compile(r"[bsuf](8|16|32|64)|pred")
_FILE = re.compile(r'\.file\s+(\d+)\s+"([^"]*)"')
_IGNORED = re.compile(r"//.*|^\s*\.(version|target|address_size|file)\b.*", re.MULTILINE)
_FUNCTION = re.compile(
    r"\.(?:entry|func)\s*(?P<results>\([^)]*\))?\s*(?P<name>[\w$]+)\s*(?P<parameters>\([^)]*\))?"
    r"[^{;]*(?P<end>[{;])"
)
_VARIABLE = re.compile(
    r"\.(?P<space>param|local|shared|global|const)\s[^,;=]*?\.[bsuf](?P<bits>\d+)\s+"
    r"(?:\.\w+\s+(?:\d+\s+)?)*(?P<name>[\w$]+)(?:\[(?P<count>\d*)\])?(?:\s*=(?P<values>[^;]*))?"
)
_STATEMENT = re.compile(
    r"\s*(?:(?P<brace>[{}])|\.loc\s(?P<position>.*)"
    r"|(?P<label>[\w$]+):(?!:)(?:\s*\.branchtargets(?P<targets>[^;]*);)?|(?P<text>[^;]*);)"
)
_INSTRUCTION = re.compile(r"(?:@(\S+)\s+)?([\w.:]+)(.*)", re.DOTALL)
_OPERAND = re.compile(r"\{[^}]*\}|\([^)]*\)|[^,\s][^,]*")


@dataclass
class Variable:
    space: str
    name: str
    bits: int
    count: int  # 0 for shared memory whose size the launch gives.
    values: str


@dataclass
class Registers:
    type: str
    names: list[str]


@dataclass
class Label:
    name: str


@dataclass
class Instruction:
    """Such as ``@%p1 ld.global.f32 %f1, [%rd1+4]``."""

    guard: str | None
    name: str
    operands: list[str]
    # Its source line, as "knn.cu:12", and then those of the calls that it was inlined into.
    lines: tuple[str, ...]

    def __post_init__(self):
        self.opcode, *self.modifiers = self.name.split(".")
        self.types = [word for word in self.modifiers if _TYPE.fullmatch(word)]

    @property
    def type(self):
        return self.types[-1]

    def has(self, *words):
        """Return the first of its modifiers that is one of `words`, or None."""
        return next((word for word in self.modifiers if word.partition("::")[0] in words), None)


@dataclass
class Function:
    name: str
    parameters: list[Variable]  # Results come first.
    text: str


class Module:
    def __init__(self, ptx):
        self._files = {number: PurePath(path).name for number, path in _FILE.findall(ptx)}
        self.has_lines = bool(self._files)
        self.functions, self.variables = {}, {}
        text = _IGNORED.sub("", ptx).partition(".section")[0]
        while head := _FUNCTION.search(text):
            self._add_variables(text[: head.start()])
            text = text[head.end() :]
            if head["end"] == "{":
                end = _closing_brace(text)
                parameters = _variables((head["results"] or "") + (head["parameters"] or ""))
                self.functions[head["name"]] = Function(head["name"], parameters, text[:end])
                text = text[end + 1 :]

    def _add_variables(self, text):
        self.variables |= {variable.name: variable for variable in _variables(text)}

    def statements(self, function):
        """Yield a function's braces, labels, declarations and instructions."""
        used, lines = names_in(function.text), ()
        lines_at, jump_tables = {}, {}
        for found in _STATEMENT.finditer(function.text):
            text = (found["text"] or "").strip()
            if found["brace"]:
                yield found["brace"]
            elif found["position"]:
                lines = self._lines(found["position"], lines_at)
            elif found["targets"]:
                jump_tables[found["label"]] = f"{{{found['targets']}}}"
            elif found["label"]:
                yield Label(found["label"])
            elif text.startswith(".reg"):
                yield _registers(text, used)
            elif text.startswith("."):
                yield from _variables(text)
            elif text:
                guard, name, rest = _INSTRUCTION.match(text).groups()
                operands = [jump_tables.get(operand, operand) for operand in _operands(rest)]
                yield Instruction(guard, name, operands, lines)

    def _lines(self, position, lines_at):
        """Follow "1 12 3, function_name x, inlined_at 1 40 5" through the positions before it."""
        own, _, caller = (part.split() for part in position.partition("inlined_at"))
        own = (own[0], own[1], own[2].rstrip(","))
        callers = lines_at.get(tuple(caller), self._project_line(*caller)) if caller else ()
        lines_at[own] = self._project_line(*own) + callers
        return lines_at[own]

    def _project_line(self, file, line, _column):
        name = self._files[file]
        return (f"{name}:{line}",) if re.fullmatch(r"\w+\.cuh?", name) else ()


def names_in(text):
    return set(re.findall(r"[%\w$]+", text))


def elements(operand):
    """Return the parts of a vector or an argument list. Anything else is its own only part."""
    return _operands(operand[1:-1]) if operand[0] in "{(" else [operand]


def _operands(text):
    return [operand.strip() for operand in _OPERAND.findall(text)]


def _variables(text):
    return [
        Variable(
            found["space"],
            found["name"],
            int(found["bits"]),
            1 if found["count"] is None else int(found["count"] or 0),
            (found["values"] or "").strip("{} \n"),
        )
        for found in _VARIABLE.finditer(text)
    ]


def _registers(text, used):
    """``.reg .b32 %r<3>`` declares %r0, %r1 and %r2."""
    kind, declared = re.match(r"\.reg\s*\.(\w+)\s*(.*)", text, re.DOTALL).groups()
    names = []
    for each in _operands(declared):
        stem, _, count = each.rstrip(">").partition("<")
        names += [f"{stem}{number}" for number in range(int(count))] if count else [stem]
    return Registers(kind, [name for name in names if name in used])


def _closing_brace(text):
    depth = 1
    for brace in re.finditer("[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.start()
    raise ValueError("a PTX function does not end")

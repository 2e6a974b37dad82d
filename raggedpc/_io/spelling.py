"""Writing names and strings so that they read back as they were, and stay text in a spreadsheet."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence

from raggedpc._io import colors, fields, text
from raggedpc._io.scan import Scan, Source

# Starts a name that is to be taken as it is spelled. No name that we write has it.
_LITERAL = "\0"
_NOTE = ["raggedpc", "literal"]
_ALIASES = {"intensity", "scalar_intensity"}.union(*fields.COLOR_NAMES, *fields.NORMAL_NAMES)
_COMPONENT = re.compile(r"(.+)(\[\d+\])")
_PLAIN_NAME = re.compile(r"[^\W\d][\w.]*")
_PLAIN_INTEGER = re.compile(r"0|-?[1-9]\d{0,14}", re.A)
_SIGNATURE = re.compile(r'x([,\t ])y\1"z"(?=\1)')


def cell(word: str) -> str:
    return _quoted(_escaped(word) if _changes_in_spreadsheets(word) else word)


def word(cell: str) -> str:
    """The string that an unquoted cell stands for."""
    inner = _unescaped(cell)
    return inner if inner != cell and _changes_in_spreadsheets(inner) else cell.strip()


def header(columns: Iterable[str], scan: Scan, delimiter: str) -> str:
    """The line of names. A quoted z after a bare x and y says that quoted names are literal."""
    cells = []
    for column in columns:
        part = None if column in scan.attributes else _COMPONENT.fullmatch(column)
        name, index = part.groups() if part else (column, "")
        if not name.isprintable():
            raise fields.cannot_hold(name, "its name has a line break or a control character")
        if name[0] in "=+-@" or name != name.strip() or _COMPONENT.fullmatch(name):
            cells.append(_quoted(_escaped(name) + index))
        elif not _is_plain(name) or _is_alias(column, scan):
            cells.append(_quoted(column))
        else:
            cells.append(column)
    if any(each.startswith('"') for each in cells):
        cells[2] = '"z"'
    return delimiter.join(cells) + "\n"


def names_in_header(line: str) -> tuple[str, list[str]] | None:
    """The delimiter and the names, if this is a line that `header` wrote with quotes."""
    signature = _SIGNATURE.match(line)
    if signature is None:
        return None
    delimiter = signature[1]
    cells = re.findall(rf'"((?:[^"]|"")+)"|([^{delimiter}]+)', line[signature.end() :].rstrip())
    names = [bare or _LITERAL + quoted.replace('""', '"') for quoted, bare in cells]
    return delimiter, ["x", "y", "z", *names]


def notes(columns: Iterable[str], scan: Scan, comment: str) -> list[str]:
    """The comments of a PLY or PCD header, for attributes that would be renamed or grouped."""
    return [" ".join([comment, *_NOTE, name]) for name in columns if _is_alias(name, scan)]


def noted_names(lines: Iterable[list[str]]) -> set[str]:
    return {words[3] for words in lines if len(words) == 4 and words[1:3] == _NOTE}


def marked(names: Sequence[str], literal: Collection[str]) -> list[str]:
    """Names for `layout`, which neither renames nor groups the `literal` ones."""
    return [_LITERAL + _escaped(name) if name in literal else name for name in names]


def layout(names: Sequence[str], source: Source) -> fields.Layout:
    """As `fields.picked_layout`, with literal names and exact colours restored."""
    found = fields.find_layout(names)
    if colors.EXACT in found and "colors" in found:
        found["colors"] = found.pop(colors.EXACT)
    restored = {
        _unescaped(name[1:]) if name.startswith(_LITERAL) else name: entry
        for name, entry in found.items()
    }
    if len(restored) < len(found):
        raise ValueError(f"two columns have the same name among {list(restored)}")
    picked = ["points", *source.pick(list(restored)[1:])]
    return {name: restored[name] for name in picked}


def _is_plain(name: str) -> bool:
    return name == name.lower() and bool(_PLAIN_NAME.fullmatch(name)) and not text.is_number(name)


def _is_alias(column: str, scan: Scan) -> bool:
    is_special = column.lower() in _ALIASES or _COMPONENT.fullmatch(column) is not None
    return is_special and column != "intensity" and column in scan.attributes


def _changes_in_spreadsheets(word: str) -> bool:
    """A formula, or a number that would lose its spelling, such as 007."""
    is_formula = len(word) > 1 and word[0] in "=+-@"
    return (is_formula or text.is_number(word)) and not _PLAIN_INTEGER.fullmatch(word)


def _escaped(word: str) -> str:
    # The apostrophe is for spreadsheets. The space tells it from an apostrophe that is data.
    return f"'{word} "


def _unescaped(cell: str) -> str:
    return cell[1:-1] if cell.startswith("'") and cell.endswith(" ") else cell


def _quoted(word: str) -> str:
    return '"' + word.replace('"', '""') + '"'

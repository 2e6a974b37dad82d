"""The vertices of a text OFF mesh."""

from __future__ import annotations

import re
from collections.abc import Iterator

from raggedpc._io import fields, text
from raggedpc._io.rows import declared_rows
from raggedpc._io.scan import Scan, Source

# The counts may follow the keyword with no space, as they do in ModelNet.
_KEYWORD = re.compile(r"\s*(ST)?(C)?(N)?OFF", re.I)


def read(source: Source, max_points: int | None) -> Iterator[Scan]:
    lines = [line.partition("#")[0] for line in text.read_lines(source.path)]
    content = (at for at, line in enumerate(lines) if line.strip() and not text.is_comment(line))
    at = next(content, None)
    keyword = None if at is None else _KEYWORD.match(lines[at])
    if at is None or keyword is None:
        raise ValueError("an OFF file starts with OFF, COFF, NOFF or the like")
    counts = lines[at][keyword.end() :].split()
    if not counts:
        at = next(content, at)
        counts = lines[at].split()
    count = text.parse_count(counts[0], "the vertex count")
    first = next(content, None)
    has_texture, has_color, has_normal = keyword.groups()

    names = ["x", "y", "z", *(fields.NORMAL_NAMES[0] if has_normal else ())]
    texture = ["uv[0]", "uv[1]"] if has_texture else []
    if has_color:
        names += fields.COLOR_NAMES[0]
        if count and first is not None and len(lines[first].split()) > len(names + texture):
            names.append("alpha")
    names += texture

    rows = declared_rows(lines, at + 1, count, len(names), last=counts[1:2] == ["0"])
    yield rows.scan(fields.picked_layout(names, source))

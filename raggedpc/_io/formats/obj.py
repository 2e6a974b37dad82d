"""The vertices of a Wavefront OBJ mesh."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from raggedpc._io import fields, text
from raggedpc._io.scan import Scan, Source

_EXTRA_NAMES = {
    3: (),
    4: ("weight",),
    6: fields.COLOR_NAMES[0],
    7: (*fields.COLOR_NAMES[0], "alpha"),
}


def read(source: Source, max_points: int | None) -> Iterator[Scan]:
    lines = [line.lstrip() for line in text.read_lines(source.path)]
    vertices = _statements(lines, "v")
    if not vertices.lines:
        raise ValueError("the file has no vertex: no line starts with 'v'")
    if vertices.width not in _EXTRA_NAMES:
        raise ValueError(
            f"line {vertices.line_numbers[0]}: a vertex has 3, 4, 6 or 7 values, got "
            f"{text.excerpt(vertices.lines[0])}"
        )
    names = ["x", "y", "z", *_EXTRA_NAMES[vertices.width]]
    normals = _statements(lines, "vn")
    if normals.width == 3 and len(normals.lines) == len(vertices.lines) and _paired(lines):
        names += fields.NORMAL_NAMES[0]
        joined = [f"{v} {n}" for v, n in zip(vertices.lines, normals.lines, strict=True)]
        vertices = replace(vertices, lines=joined, width=len(names))
    yield text.scan_of(vertices, fields.picked_layout(names, source))


def _statements(lines: list[str], keyword: str) -> text.Rows:
    """The values of the lines that start with `keyword`."""
    starts = tuple(word + gap for word in (keyword, keyword.upper()) for gap in " \t\xa0")
    numbers = [number for number, line in enumerate(lines, 1) if line.startswith(starts)]
    values = [lines[number - 1][len(keyword) :].partition("#")[0] for number in numbers]
    return text.Rows(values, numbers, len(values[0].split()) if values else 0)


def _paired(lines: list[str]) -> bool:
    """Whether normal i belongs to vertex i. In general it belongs to the corner of a face."""
    faces = _statements(lines, "f").lines
    corners = (corner.split("/") for face in faces for corner in face.split())
    return all(len(corner) < 3 or corner[0] == corner[2] for corner in corners)

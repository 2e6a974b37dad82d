"""The vertices of a Wavefront OBJ mesh."""

from __future__ import annotations

from collections.abc import Iterator

from raggedpc._io import fields, text
from raggedpc._io.rows import Rows
from raggedpc._io.scan import Scan, Source

_EXTRA_NAMES = {
    3: (),
    4: ("weight",),
    6: fields.COLOR_NAMES[0],
    7: (*fields.COLOR_NAMES[0], "alpha"),
}


def read(source: Source, max_points: int | None) -> Iterator[Scan]:
    lines = [line.lstrip() for line in text.read_lines(source.path)]
    vertices, numbers = _statements(lines, "v")
    if not vertices:
        raise ValueError("the file has no vertex: no line starts with 'v'")
    width = len(vertices[0].split())
    if width not in _EXTRA_NAMES:
        raise ValueError(
            f"line {numbers[0]}: a vertex has 3, 4, 6 or 7 values, got {text.excerpt(vertices[0])}"
        )
    names = ["x", "y", "z", *_EXTRA_NAMES[width]]
    normals, _ = _statements(lines, "vn")
    if len(normals) == len(vertices) and len(normals[0].split()) == 3 and _paired(lines):
        names += fields.NORMAL_NAMES[0]
        vertices = [f"{v} {n}" for v, n in zip(vertices, normals, strict=True)]
    yield Rows("\n".join(vertices), numbers, len(names)).scan(fields.picked_layout(names, source))


def _statements(lines: list[str], keyword: str) -> tuple[list[str], list[int]]:
    """The values of the lines that start with `keyword`, and the numbers of those lines."""
    starts = tuple(word + gap for word in (keyword, keyword.upper()) for gap in " \t\xa0")
    numbers = [number for number, line in enumerate(lines, 1) if line.startswith(starts)]
    return [lines[number - 1][len(keyword) + 1 :].partition("#")[0] for number in numbers], numbers


def _paired(lines: list[str]) -> bool:
    """Whether normal i belongs to vertex i. In general it belongs to the corner of a face."""
    faces, _ = _statements(lines, "f")
    corners = (corner.split("/") for face in faces for corner in face.split())
    return all(len(corner) < 3 or corner[0] == corner[2] for corner in corners)

"""Records as Markdown tables, which read as well in a terminal as in the manual."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from benchmarks.harness.records import Record


@dataclass(frozen=True)
class Standing:
    """An operation's ratios to its fastest peer, over all its cases."""

    operation: str
    cases: list[Record]

    @property
    def ratios(self) -> list[float]:
        return [case.value for case in self.cases if case.value is not None]

    @property
    def mean(self) -> float:
        return statistics.geometric_mean(self.ratios)

    @property
    def target(self) -> float | None:
        target: float | None = self.cases[0].details["target"]
        return target

    @property
    def holds(self) -> bool | None:
        if self.target is None:
            return None
        return self.mean >= self.target and all(case.holds is not False for case in self.cases)


def standings(records: Iterable[Record]) -> list[Standing]:
    cases: dict[str, list[Record]] = {}
    for record in records:
        if record.section == "speed" and record.value is not None:
            cases.setdefault(record.operation, []).append(record)
    return [Standing(operation, rows) for operation, rows in cases.items()]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms"


def _times(ratio: float | None) -> str:
    if ratio is None:
        return ""
    return f"{ratio:.0f}x" if ratio >= 99.5 else f"{ratio:.3g}x"


def _megabytes(size: float) -> str:
    return f"{size / 1e6:.1f} MB"


def _verdict(holds: bool | None) -> str:
    return {True: "yes", False: "**no**", None: ""}[holds]


def _speed(record: Record) -> list[str]:
    peers = sorted(record.details["peers"].items(), key=lambda item: item[1])
    listed = ", ".join(f"{name} {duration(seconds)}" for name, seconds in peers)
    return [duration(record.details["ours"]), listed or "none", _times(record.value)]


def _threads(record: Record) -> list[str]:
    one, two = record.details["one"], record.details["two"]
    return [duration(one), duration(two), _times(record.value), _times(record.limit)]


def _model(record: Record) -> list[str]:
    seconds = [duration(record.details[part]) for part in ("one", "lanes", "serial")]
    return [*seconds, _times(record.value), _times(record.limit)]


def _memory(record: Record) -> list[str]:
    peak, output = record.details["peak"], record.details["output"]
    return [_megabytes(peak), _megabytes(output), f"{record.value:.0f}", f"{record.limit:.0f}"]


def _outlier(record: Record) -> list[str]:
    seconds = " to ".join(map(duration, record.details["seconds"]))
    peaks = " to ".join(map(_megabytes, record.details["peaks"]))
    return [seconds, peaks, _times(record.value), _times(record.limit)]


def _growth(record: Record) -> list[str]:
    size = f"{record.details['sizes'][1]:,}" + (" (cut short)" if record.note else "")
    seconds = " to ".join(map(duration, record.details["seconds"]))
    return [record.details["backend"], size, seconds, _times(record.value), _times(record.limit)]


def _startup(record: Record) -> list[str]:
    return [duration(seconds) if seconds else "" for seconds in (record.value, record.limit)]


def _first_call(record: Record) -> list[str]:
    theirs = f"{record.details['against']}, {duration(record.details['theirs'])}"
    return [duration(record.details["ours"]), theirs, _times(record.value), _times(record.limit)]


def _survey(record: Record) -> list[str]:
    sizes = " to ".join(f"{size:,}" for size in record.details["sizes"])
    if "seconds" in record.details:
        seconds = " to ".join(map(duration, record.details["seconds"]))
        return [sizes, seconds, _times(record.value), _times(record.limit)]
    peaks = " to ".join(map(_megabytes, record.details["peaks"]))
    return [sizes, peaks, f"{record.value:.2f} GiB", f"{record.limit:g} GiB"]


_LAYOUTS: dict[str, tuple[str, list[str], Callable[[Record], list[str]]]] = {
    "speed": ("Each case", ["raggedpc", "peers", "ratio"], _speed),
    "threads": ("Two threads against one", ["one", "two", "speed-up", "target"], _threads),
    "model": (
        "A model of 16 lanes, not a measurement",
        ["one thread", "modelled", "of that serial", "modelled speed-up", "target"],
        _model,
    ),
    "memory": ("Peak memory", ["peak", "output", "other bytes a point", "limit"], _memory),
    "outlier": ("One outlier at 1e12", ["time", "peak memory", "change", "limit"], _outlier),
    "growth": (
        "Hostile shapes, from n to 10 n points",
        ["back end", "10 n", "time", "growth", "limit"],
        _growth,
    ),
    "startup": ("Start-up", ["time", "limit"], _startup),
    "first_call": ("The first call", ["time", "against", "ratio", "limit"], _first_call),
    "survey": ("A survey on two workers", ["points", "measured", "figure", "limit"], _survey),
}


def summary(records: Sequence[Record]) -> dict[str, str]:
    """Return the table of geometric means under its title, if any peer ran."""
    header = ["operation", "cases", "geometric mean", "target", "weakest case", "holds"]
    rows = []
    for standing in standings(records):
        weakest = min(standing.cases, key=lambda case: case.value or 0)
        figures = [str(len(standing.cases)), _times(standing.mean), _times(standing.target)]
        weakest_case = f"{_times(weakest.value)} ({weakest.case})"
        rows.append([standing.operation, *figures, weakest_case, _verdict(standing.holds)])
    return {"Against the fastest peer": table(header, rows)} if rows else {}


def details(records: Sequence[Record]) -> dict[str, str]:
    """Return a table for each section that has records, by title."""
    tables = {}
    for section, (title, columns, cells) in _LAYOUTS.items():
        rows = [
            [record.operation, record.case, *cells(record), _verdict(record.holds)]
            for record in records
            if record.section == section
        ]
        if rows:
            tables[title] = table(["operation", "case", *columns, "holds"], rows)
    return tables


def shortfalls(records: Sequence[Record]) -> dict[str, str]:
    """Return lists of what missed its limit, was not measured, or failed, by title."""
    missed = [
        f"- {standing.operation}: {_times(standing.mean)} the fastest peer, "
        f"against a target of {_times(standing.target)}"
        for standing in standings(records)
        if standing.mean < (standing.target or 0)
    ]
    for record in records:
        if record.holds is False:
            where = ", ".join(filter(None, [record.case, record.details.get("backend")]))
            figure = f"{record.section} {record.value:.3g}, against {record.limit:.3g}"
            missed.append(f"- {record.operation}, {where}: {figure}")
    lists = {"Targets missed": missed}
    for section, title in (("missing", "Not measured"), ("error", "Failed")):
        chosen = [record for record in records if record.section == section]
        lists[title] = [f"- {item.operation}, {item.case}: {item.note}" for item in chosen]
    return {title: "\n".join(dict.fromkeys(lines)) for title, lines in lists.items() if lines}


def with_headings(blocks: dict[str, str]) -> str:
    return "".join(f"## {title}\n\n{body}\n\n" for title, body in blocks.items())

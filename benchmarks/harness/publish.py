"""Writes saved results into the manual's benchmark page."""

from __future__ import annotations

from pathlib import Path

from benchmarks.harness import tables
from benchmarks.harness.records import Results

START, END = "<!-- results: start -->", "<!-- results: end -->"
CHART = "images/benchmarks.svg"
_INK, _BAR = "#7a828c", "#2f7ed8"  # both are legible on a light and on a dark page


def publish(results: Results, page: Path) -> None:
    """Replace what lies between the page's markers, and draw the chart that it shows."""
    before, start, rest = page.read_text().partition(START)
    _, end, after = rest.partition(END)
    if not (start and end):
        raise ValueError(f"{page} needs the markers {START} and {END}")
    records = results.records
    blocks = tables.summary(records)
    for title in blocks:
        _draw_chart(tables.standings(records), page.parent / CHART)
        blocks[title] += f"\n\n![Speed as a multiple of the fastest peer's]({CHART})"
    blocks |= tables.shortfalls(records) | tables.details(records)
    blocks["Machine and versions"] = _machine(results)
    page.write_text(f"{before}{START}\n\n{tables.with_headings(blocks)}{END}{after}")


def _machine(results: Results) -> str:
    machine = results.machine
    versions = dict(machine["versions"])
    for record in results.records:
        versions |= record.details.get("versions", {})
    return (
        f"Measured on {machine['date']} by `python -m benchmarks --save`, in {machine['clock']} on "
        f"{machine['threads']} of the {machine['cores']} cores of: {machine['cpu']} "
        f"({machine['system']}).\n\n"
        + ", ".join(f"{name} {version}" for name, version in versions.items())
        + "."
    )


def _draw_chart(standings: list[tables.Standing], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    standings = sorted(standings, key=lambda standing: standing.mean)
    inked = ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color")
    style = dict.fromkeys(inked, _INK) | {"svg.hashsalt": "raggedpc", "svg.fonttype": "none"}
    with matplotlib.rc_context(style):  # type: ignore[arg-type, unused-ignore]
        figure = Figure(figsize=(8, 1.4 + 0.38 * len(standings)), layout="constrained")
        axes = figure.subplots()
        for row, standing in enumerate(standings):
            mean, ratios, target = standing.mean, standing.ratios, standing.target
            axes.barh(row, mean - 1, 0.6, left=1, color=_BAR, alpha=0.45, label="geometric mean")
            axes.plot(ratios, [row] * len(ratios), "o", color=_BAR, markersize=4, label="one case")
            if target:
                axes.vlines(target, row - 0.4, row + 0.4, color="#e8833a", label="target")
            axes.text(max(*ratios, target or 1) * 1.12, row, f"{mean:.1f}x", va="center")
        axes.axvline(1, color=_INK, linewidth=1)
        axes.set_xscale("log")
        axes.set_xlim(right=axes.get_xlim()[1] * 1.5)
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.xaxis.set_minor_formatter("")
        axes.set_xlabel("speed as a multiple of the fastest peer's (CPU)")
        axes.set_yticks(range(len(standings)), [standing.operation for standing in standings])
        axes.spines[["top", "right", "left"]].set_visible(False)
        handles, labels = axes.get_legend_handles_labels()
        legend = dict(zip(labels, handles, strict=True))
        figure.legend(legend.values(), legend, loc="outside upper right", ncols=3, frameon=False)
        path.parent.mkdir(exist_ok=True)
        figure.savefig(path, transparent=True, metadata={"Date": None})

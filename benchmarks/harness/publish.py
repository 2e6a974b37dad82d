"""Writes saved results into the manual's benchmark page."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import tables
from benchmarks.harness.records import Record, Results

START, END = "<!-- results: start -->", "<!-- results: end -->"
CHART = "images/benchmarks.svg"
_INK, _BAR = "#7a828c", "#2f7ed8"  # both are legible on a light and on a dark page
_OWN_FIGURES = ("index.knn", "shuffled epoch")


HEADLINES = {
    "radius_search": "Radius search",
    "radius_search, 32 nearest": "Nearest 32 in a radius",
    "knn": "kNN, k = 16",
    "knn, nearest point of another cloud": "Nearest point of another cloud",
    "poisson_sample": "Poisson sampling",
    "voxel_downsample": "Voxel downsampling",
    "estimate_normals, k": "Normals by k",
    "cluster": "DBSCAN",
    "farthest_point_sample": "Farthest points",
    "roi_pool": "RoI pooling",
}
"""The operations of the page's table. Its chart has all that run beside another library."""


def publish(results: Results, page: Path) -> None:
    """Replace what lies between the page's markers, and draw the chart that it shows."""
    before, start, rest = page.read_text().partition(START)
    _, end, after = rest.partition(END)
    if not (start and end):
        raise ValueError(f"{page} needs the markers {START} and {END}")
    records = results.records
    standings = [each for each in tables.standings(records) if not _is_against_ourselves(each)]
    _draw_chart(standings, page.parent / CHART)
    blocks = [
        _headlines(standings, records),
        f"![Speed as a multiple of the fastest peer's]({CHART})",
        "\n".join(f"- {line}" for line in _other_figures(records)),
        _machine(results),
    ]
    page.write_text(f"{before}{START}\n\n" + "\n\n".join(blocks) + f"\n\n{END}{after}")


def _is_against_ourselves(standing: tables.Standing) -> bool:
    return all(set(case.details["versions"]) == {"raggedpc"} for case in standing.cases)


def _headlines(standings: list[tables.Standing], records: list[Record]) -> str:
    modelled = {each.operation: each.value for each in records if each.section == "model"}
    by_name, rows = {standing.operation: standing for standing in standings}, []
    for name in filter(by_name.__contains__, HEADLINES):
        cases = by_name[name].cases
        peers = {min(times, key=times.get) for times in (case.details["peers"] for case in cases)}
        weakest = min(cases, key=lambda case: case.value or 0)
        rows.append(
            [
                HEADLINES[name],
                f"**{by_name[name].mean:.1f}x**",
                ", ".join(sorted(peers, key=str.lower)),
                f"{weakest.value:.1f}x, {weakest.case}",
                f"{modelled[name]:.1f}x" if name in modelled else "",
            ]
        )
    return tables.table(
        ["Operation", "Speed", "Against", "Weakest case", "16 lanes, modelled"], rows
    )


def _other_figures(records: list[Record]) -> Iterator[str]:
    for record in records:
        details, name = record.details, f"{record.operation}, {record.case}"
        if record.section == "first_call":
            ours, theirs = map(tables.duration, (details["ours"], details["theirs"]))
            yield f"First calls, {record.case}: {ours}. With {details['against']}, {theirs}."
        elif record.section == "speed" and set(details["versions"]) == {"raggedpc"}:
            if record.operation in _OWN_FIGURES:
                ((peer, seconds),) = details["peers"].items()
                ours, theirs = map(tables.duration, (details["ours"], seconds))
                yield f"{name}: {ours}, beside {theirs} for {peer}."
        elif record.section == "survey" and "seconds" in details:
            times = " and ".join(map(tables.duration, details["seconds"]))
            sizes = " and ".join(f"{size / 1e6:g}" for size in details["sizes"])
            yield f"{record.operation}, on two workers: {times} for {sizes} million points."
        elif record.section == "survey":
            yield f"{name}: {record.value:.2f} GiB."


def _machine(results: Results) -> str:
    machine = results.machine
    versions = dict(machine["versions"])
    for record in results.records:
        versions |= record.details.get("versions", {})
    return (
        f"Measured on {machine['date']} by `python -m benchmarks --save`, in {machine['clock']} on "
        f"{machine['threads']} of the {machine['cores']} cores of: {machine['cpu']} "
        f"({machine['system']}). "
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
        figure = Figure(figsize=(8, 1.0 + 0.2 * len(standings)), layout="constrained")
        axes = figure.subplots()
        for row, standing in enumerate(standings):
            mean, ratios = standing.mean, standing.ratios
            axes.barh(row, mean - 1, 0.6, left=1, color=_BAR, alpha=0.45, label="geometric mean")
            axes.plot(ratios, [row] * len(ratios), "o", color=_BAR, markersize=4, label="one case")
            axes.text(max(*ratios, 1) * 1.12, row, f"{mean:.1f}x", va="center")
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

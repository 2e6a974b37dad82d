"""Reading each format, against the library that a user would otherwise call.

Libraries give interleaved records, packed bits or Arrow buffers. Under "read", each peer goes on to
what `raggedpc.read` gives: contiguous, finite points and an array per field. "read, bare call"
has the library's call alone, which shows what that last step costs.
"""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import raggedpc
from benchmarks.harness import Bench, Peer, expect

MOST_TIME = 1.2
MOST_EPOCH_TIME = 25
EPOCH_CLOUD_POINTS = 1024
NUM_POINTS = 1_000_000
NUM_TEXT_POINTS = 300_000
AXES = ("x", "y", "z")

Arrays = tuple[np.ndarray, Mapping[str, np.ndarray]]


@dataclass(frozen=True)
class Case:
    file: str
    cloud: raggedpc.RaggedPointCloud
    library: str
    load: Callable[[Any, Path], Any]
    unpack: Callable[[Any], Arrays]
    rival: "Case | None" = None
    """Another library for the same file."""


def from_rows(rows: np.ndarray) -> Arrays:
    return rows[:, :3], {"intensity": rows[:, 3]}


def from_records(records: np.ndarray) -> Arrays:
    others = {name: records[name] for name in records.dtype.names or () if name not in AXES}
    return np.column_stack([records[axis] for axis in AXES]), others


def from_las(las: Any) -> Arrays:
    return las.xyz, {name: las[name] for name in list(las.point_format.dimension_names)[3:]}


def from_table(table: Any) -> Arrays:
    points = table["points"].combine_chunks().flatten().flatten().to_numpy().reshape(-1, 3)
    return points, {"intensity": table["intensity"].combine_chunks().flatten().to_numpy()}


def from_columns(table: Any) -> Arrays:
    points = np.column_stack([table[axis].to_numpy() for axis in AXES])
    return points, {"intensity": table["intensity"].to_numpy()}


def load_ply(ply: Any, path: Path) -> np.ndarray:
    with open(path, "rb") as stream:
        return ply.load_ply(stream)["metadata"]["_ply_raw"]["vertex"]["data"]


def cases() -> Iterator[Case]:
    generator = np.random.default_rng(0)
    # A walk with millimetre steps compresses about as a scan does.
    points = np.cumsum(generator.normal(0, 0.05, (NUM_POINTS, 3)), axis=0).round(3)
    levels = generator.integers(0, 100, NUM_POINTS, np.uint16)

    def cloud(points: np.ndarray, intensity: np.ndarray, **metadata: Any) -> Any:
        attributes = {"intensity": intensity[: len(points)]}
        return raggedpc.RaggedPointCloud(points, attributes=attributes, metadata=[metadata])

    sweep = cloud(points.astype(np.float32), levels.astype(np.float32) / 100)
    compressed = cloud(sweep.points, sweep.attributes["intensity"], pcd_data="binary_compressed")
    survey = cloud(points, levels, las_scale=0.001)
    table = cloud(points[:NUM_TEXT_POINTS], levels)

    yield Case("a.bin", sweep, "numpy", lambda n, p: n.fromfile(p, "<f4").reshape(-1, 4), from_rows)
    yield Case("a.npy", sweep, "numpy", lambda n, p: n.load(p), from_records)
    yield Case("a.ply", sweep, "trimesh.exchange.ply", load_ply, from_records)
    for file, pc in (("a.pcd", sweep), ("compressed.pcd", compressed)):
        yield Case(file, pc, "pypcd4", lambda m, p: m.PointCloud.from_path(p).pc_data, from_records)
    for file in ("a.las", "a.laz"):
        yield Case(file, survey, "laspy", lambda laspy, p: laspy.read(p), from_las)
    yield Case("a.parquet", sweep, "pyarrow.parquet", lambda pq, p: pq.read_table(p), from_table)
    arrow = Case("a.csv", table, "pyarrow.csv", lambda csv, p: csv.read_csv(p), from_columns)
    yield Case(
        "a.csv",
        table,
        "numpy",
        lambda n, p: n.loadtxt(p, delimiter=",", skiprows=1),
        from_rows,
        arrow,
    )


def usable(arrays: Arrays) -> Arrays:
    points = np.ascontiguousarray(arrays[0])
    expect(bool(np.isfinite(points).all()), "a point is not finite")
    return points, {name: np.ascontiguousarray(values) for name, values in arrays[1].items()}


def peers(case: Case, path: Path) -> tuple[Peer, Peer]:
    """The whole job, and the bare call."""

    def check(pc: raggedpc.RaggedPointCloud, arrays: Arrays) -> None:
        expect(np.array_equal(pc.points, arrays[0]), "the points differ")
        same = (np.array_equal(pc.attributes[name], values) for name, values in arrays[1].items())
        expect(all(same), "an attribute differs")

    name = case.library.partition(".")[0]
    whole = Peer(
        name, case.library, lambda m: lambda: usable(case.unpack(case.load(m, path))), check
    )
    bare = Peer(
        name,
        case.library,
        lambda module: lambda: case.load(module, path),
        lambda pc, loaded: check(pc, case.unpack(loaded)),
    )
    return whole, bare


def compare(bench: Bench, case: Case, path: Path) -> None:
    def ours() -> raggedpc.RaggedPointCloud:
        return raggedpc.read(path)

    whole, bare = zip(*(peers(each, path) for each in (case, case.rival) if each), strict=True)
    label = case.file.removeprefix("a")
    bench.compare(label, ours, whole, target=1 / MOST_TIME, floor=1 / MOST_TIME)
    bench.named("read, bare call").compare(label, ours, bare, floor=None)


def compare_epoch(bench: Bench, path: Path, clouds: int) -> None:
    """Every cloud once, in a random order, against the whole file at once."""
    generator = np.random.default_rng(0)
    points = generator.random((clouds * EPOCH_CLOUD_POINTS, 3), np.float32)
    splits = np.arange(clouds + 1) * EPOCH_CLOUD_POINTS
    raggedpc.write(path, raggedpc.RaggedPointCloud(points, splits), overwrite=True)
    dataset, order = raggedpc.open_dataset(path), generator.permutation(clouds).tolist()
    whole = Peer(
        "raggedpc.read",
        "raggedpc",
        lambda _: lambda: raggedpc.read(path),
        lambda count, pc: expect(count == pc.num_points, "the counts differ"),
    )
    bench.named("shuffled epoch").compare(
        f"{clouds:,} clouds",
        lambda: sum(dataset[cloud].num_points for cloud in order),
        [whole],
        floor=1 / MOST_EPOCH_TIME,
    )


def run(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for clouds in (1_000, 10_000):
            compare_epoch(bench, Path(folder, "epoch.parquet"), clouds)
        for case in cases():
            path = Path(folder, case.file)
            raggedpc.write(path, case.cloud)
            compare(bench, case, path)

"""`show` and `plot`, by what they hand to k3d and matplotlib."""

import io
import sys

import numpy as np
import pytest

import raggedpc
from raggedpc import RaggedPointCloud

pytest.importorskip("k3d")
pyplot = pytest.importorskip("matplotlib.pyplot")

from raggedpc._viz import colors, overlays, scene  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
BOTH = pytest.mark.parametrize("method", ["show", "plot"])
HOSTILE = "<script>alert(1)</script>"


@pytest.fixture(autouse=True)
def _no_screen_and_no_compiling():
    pyplot.switch_backend("agg")
    with raggedpc.use_backend("numpy"):
        yield
    pyplot.close("all")


@pytest.fixture
def pc():
    points = np.array([[0, 0, 3], [1, 0, 2], [4, 2, 1], [0, 0, 0], [3, 1, 5]], np.float32)
    return RaggedPointCloud(points, [0, 3, 3, 5], attributes={"label": [2, -1, 2, 0, 0]})


def random_batch(sizes):
    rng = np.random.default_rng(0)
    return RaggedPointCloud.from_list([rng.random((size, 3)) for size in sizes])


def layers(view):
    return {drawn.name: drawn for drawn in view.objects}


def caption(view):
    return layers(view)["caption"].text


def painted(pc, color=None, **options):
    drawn = scene.compose(pc, color=color, **options)
    return [colors.as_hex(rgb) for panel in drawn.panels for rgb in panel.rgb], drawn.key


def test_show_draws_every_point_where_it_is(pc):
    shown = layers(pc.show("#102030", layout="together"))
    assert list(shown) == ["cloud 0", "cloud 2", "caption"]
    assert shown["cloud 2"].positions.tolist() == pc[2].points.tolist()
    assert shown["cloud 2"].colors.tolist() == [0x102030] * 2


@pytest.mark.parametrize(
    ("view", "up", "expected", "inverted"),
    [  # farthest point first
        ("top", "z", [[4, 2], [1, 0], [0, 0]], False),
        ("side", "z", [[4, 1], [0, 3], [1, 2]], False),
        ("front", "z", [[0, 3], [0, 2], [2, 1]], False),
        ("top", "-y", [[4, 1], [0, 3], [1, 2]], False),
        ("side", "-y", [[0, 0], [1, 0], [4, 2]], True),
    ],
)
def test_plot_has_a_panel_per_cloud(pc, view, up, expected, inverted):
    figure, axes = pc.plot(view=view, up=up)
    assert [ax.figure for ax in axes] == [figure] * 3
    assert axes[0].collections[0].get_offsets().tolist() == expected
    assert axes[0].yaxis_inverted() == inverted
    assert axes[1].get_title() == "cloud 1\n0 points"


def test_plot_into_given_axes(pc):
    figure, (left, right) = pyplot.subplots(1, 2)
    assert pc[0].plot(ax=right, legend=False) == (figure, [right])
    assert (len(left.collections), len(right.collections), len(figure.axes)) == (0, 1, 2)


def test_no_frame_is_mirrored():
    from raggedpc._viz.orientation import FRAMES

    for name, frame in FRAMES.items():
        assert name == "-" * (frame.up.sign < 0) + frame.up.name
        for view in ("top", "side", "front"):
            assert np.linalg.det([direction.vector for direction in frame.seen_from(view)]) == 1


def test_categories_share_colours_across_clouds_and_noise_is_grey(pc):
    hexes, key = painted(pc, "label")
    assert key.entries == [("-1", colors.GREY), ("0", hexes[3]), ("2", hexes[0])]
    assert hexes == [hexes[0], colors.GREY, hexes[0], hexes[3], hexes[3]]
    assert hexes[0] != hexes[3]
    assert painted(pc[2], "label")[0] == hexes[3:]
    by_cloud = painted(pc, "cloud")[0]
    assert [len(set(part)) for part in (by_cloud[:3], by_cloud[3:], by_cloud)] == [1, 1, 2]
    assert [name for name, _ in painted(pc, list("abbab"))[1].entries] == ["a", "b"]


@pytest.mark.parametrize(("first", "count"), [(-1, 19), (-1, 5000), (0, 300)])
def test_any_number_of_clusters_get_distinct_colours(first, count):
    pc, labels = random_batch([count]), np.arange(first, first + count)
    hexes, key = painted(pc, labels)
    assert (len(set(hexes)), key.total) == (count, count)
    assert hexes.count(colors.GREY) == -first
    assert painted(pc.select([1, count - 1]), labels[[1, -1]])[0] == [hexes[1], hexes[-1]]
    named = pc.with_attributes(tree_id=(labels + 2).astype(np.uint64) * 10**6)
    assert len(set(painted(named, "tree_id")[0])) == count


def test_many_measured_integers_are_a_scale():
    for values in (np.arange(1, 101), np.arange(100) ** 2, np.arange(100, dtype=np.uint8)):
        assert isinstance(painted(random_batch([100]), values)[1], colors.Scale)


def test_las_classes_have_their_names_and_colours():
    pc = random_batch([4]).with_attributes(classification=np.uint8([2, 5, 9, 64]))
    hexes, key = painted(pc, "classification")
    assert [name for name, _ in key.entries] == ["2 ground", "5 high vegetation", "9 water", "64"]
    assert [np.argmax(colors.uniform(each, 1)) for each in hexes[:3]] == [0, 1, 2]
    assert "2 ground" in caption(pc.show("classification"))
    assert painted(pc, "classification", cmap="tab10")[0] != hexes


@pytest.mark.parametrize(
    ("layout", "shift", "panels"), [("together", 0, 1), ("auto", 1, 1), ("auto", 0, 2)]
)
def test_plot_overlays_clouds(layout, shift, panels):
    tile = random_batch([50]).points
    pc = RaggedPointCloud.from_list([tile, tile + np.array([shift, 0, 0])])
    figure, axes = pc.plot("cloud", layout=layout)
    drawn = np.concatenate([ax.collections[0].get_offsets() for ax in axes])
    assert sorted(drawn.tolist()) == sorted(pc.points[:, :2].tolist())
    assert (len(axes), figure.get_suptitle()) == (panels, "")


def test_scales(pc):
    hexes, key = painted(pc, [0, np.nan, 10, np.inf, 10], cmap="gray")
    assert hexes == ["#000000", colors.GREY, "#ffffff", colors.GREY, "#ffffff"]
    assert (key.low, key.high) == (0, 10)
    assert painted(pc)[0] == painted(pc, "z")[0] == painted(pc, pc.points[:, 2:])[0]
    assert painted(pc, up="-z")[0] == painted(pc, -pc.points[:, 2])[0]
    assert painted(pc, [np.nan] * 5) == ([colors.GREY] * 5, None)
    assert len(set(painted(pc, [7.0] * 5)[0])) == 1
    many = random_batch([1000])
    assert painted(many, np.append(np.arange(999), 10**9))[1].high < 1000
    assert painted(many, np.arange(1000), cmap="tab20")[1].total == 1000


@pytest.mark.parametrize(
    "orange",
    [
        np.array([255, 51, 0], np.uint8),
        np.array([255, 51, 0], np.uint16),
        np.array([65535, 13107, 0], np.uint16),
        np.array([1, 0.2, 0, 0.5]),
        np.array([-1, 0.2, 0]),
    ],
)
def test_colours_of_any_depth(orange):
    pc = RaggedPointCloud([[0, 0, 0]], attributes={"colors": orange[None]})
    assert painted(pc) == (["#ff3300"], None)


@pytest.mark.parametrize("convention", ["center", "bottom", "kitti_camera"])
def test_outlines_are_where_the_search_puts_the_faces(convention):
    box = [[1, 2, 3, 4, 2, 1, 0.5]]
    (outline,) = overlays.box_outlines(RaggedPointCloud([[0, 0, 0]]), box, convention, range(1))
    corners = np.unique(outline[:12].reshape(-1, 3), axis=0)
    center = corners.mean(axis=0)
    assert len(corners) == 8
    for stretch, inside in ((0.999, 8), (1.001, 0)):
        moved = RaggedPointCloud(center + stretch * (corners - center))
        assert moved.points_in_boxes(box, convention=convention).counts.tolist() == [inside]
    tip = RaggedPointCloud([center + (outline[-1, 1] - center) / 2])
    along, left, up = tip.roi_pool(box, 1, convention=convention, frame="box").points[0, 0]
    assert along > 0
    assert (left, up) == pytest.approx((0, 0), abs=1e-12)


def test_overlays_go_to_their_own_clouds(pc):
    options = {
        "boxes": [[], [[0, 0, 0, 1, 1, 1, 0]], []],
        "sample": pc.select([1]),
        "neighbors": pc.radius_search(9.0),
        "query": 4,
    }
    shown = layers(pc.show(layout="together", **options))
    assert shown["cloud 0: sample"].positions.tolist() == [[1, 0, 2]]
    assert np.abs(shown["cloud 1: boxes"].vertices).max() == 0.5
    assert shown["cloud 2: neighbours"].positions.tolist() == [[0, 0, 0], [3, 1, 5]]
    assert shown["cloud 2: query"].positions.tolist() == [[3, 1, 5]]
    _, axes = pc.plot(**options)
    assert axes[0].collections[1].get_offsets().tolist() == [[1, 0]]
    assert len(axes[1].collections[1].get_segments()) == 14
    assert axes[2].get_title() == "cloud 2\n2 points, 2 neighbours"


def test_other_queries_and_a_query_in_a_late_cloud(pc):
    far = [[9, 9, 9]]
    shown = layers(pc[0].show(neighbors=pc[0].radius_search(1, queries=far), query=0, queries=far))
    assert shown["cloud 0: query"].positions.tolist() == far
    assert "cloud 2: query" in layers(pc.show(neighbors=pc.knn(1), query=3, max_clouds=1))


def test_map_coordinates_survive_float32():
    points = np.array([[636_000.01, 5e6, 400], [636_000.02, 5e6 + 0.01, 400], [636_030, 5e6, 401]])
    pc = RaggedPointCloud(points)
    view = pc.show(boxes=[[*points[0], 0, 0, 0, 0]])
    assert "relative to (636020, 5000000, 400)" in caption(view)
    moved = points - [636_020, 5e6, 400]
    np.testing.assert_allclose(layers(view)["cloud 0"].positions, moved, atol=1e-5)
    np.testing.assert_allclose(layers(view)["cloud 0: boxes"].vertices[0], moved[0], atol=1e-5)
    assert pc.plot()[1][0].collections[0].get_offsets().tolist() == points[:, :2].tolist()


@pytest.mark.parametrize(("shift", "apart"), [(0, True), (1, False), (1e4, True)])
def test_tiles_stay_together_and_sweeps_are_parted(shift, apart):
    tile = random_batch([50]).points
    view = RaggedPointCloud.from_list([tile, tile + np.array([shift, 0, 0])]).show()
    left, right = (layers(view)[f"cloud {at}"].positions[:, 0] for at in (0, 1))
    assert 0 < right.min() - left.max() < 1
    assert ("side by side" in caption(view)) == apart


def test_clouds_are_thinned_at_one_rate_and_none_vanishes():
    pc = random_batch([5000, 10, 0, 900])
    view = pc.show(pc.points, max_points=110, layout="together")
    drawn = [layers(view)[f"cloud {at}"] for at in (0, 1, 3)]
    assert [len(np.unique(dots.positions, axis=0)) for dots in drawn] == [92, 1, 17]
    assert "Thinned at random to 110 of 5,910 points" in caption(view)
    np.testing.assert_allclose(drawn[2].colors >> 16, drawn[2].positions[:, 0] * 255, atol=0.51)
    assert pc.plot(max_points=110)[1][0].get_title() == "cloud 0\n92 of 5,000 points"
    assert "Thinned" not in caption(pc.show(max_points=None))


def test_a_million_clouds_show_their_first():
    pc = RaggedPointCloud(np.zeros((10**6, 3)), np.arange(10**6 + 1))
    assert "Showing 16 of 1,000,000 clouds" in caption(pc.show())
    assert pc.plot(max_clouds=2)[0].get_suptitle() == "Showing 2 of 1,000,000 clouds."


def test_only_what_is_drawn_leaves_the_gpu(emulated):
    def show(pc):
        centers = pc.select([0])
        extras = {"neighbors": pc.radius_search(0.1, queries=centers), "queries": centers}
        with emulated.emulator.measure() as cost:
            box, color = [[0, 0, 0, 1, 1, 1, 0]], pc.points[:, 0]
            view = pc.show(color, boxes=box, sample=pc, query=0, max_points=50, **extras)
        return layers(view), cost

    pc = random_batch([5000])
    (on_host, _), (on_gpu, cost) = show(pc), show(pc.to(emulated.device))
    assert cost.bytes_to_host < pc.points.nbytes / 20
    assert list(on_gpu) == list(on_host)
    for name in ("cloud 0", "cloud 0: sample", "cloud 0: neighbours"):
        np.testing.assert_array_equal(on_gpu[name].positions, on_host[name].positions)
        np.testing.assert_array_equal(on_gpu[name].colors, on_host[name].colors)


@pytest.mark.parametrize("clouds", [[], [[]], [[], [[1, 2, 3]]], [[[1, 2, 3]]] * 2], ids=str)
def test_little_or_nothing(clouds):
    pc = RaggedPointCloud.from_list(clouds)
    for options in ({}, {"color": "cloud", "sample": pc, "boxes": [[]] * len(pc)}):
        view = pc.show(**options)
        assert np.isfinite(view.camera).all()
        assert view.camera[:3] != view.camera[3:6]
        figure, axes = pc.plot(**options)
        assert len(axes) == len(pc)
    figure.savefig(io.BytesIO(), dpi=20)


@pytest.mark.parametrize("values", [[0.5], [r"_$\b$"]], ids=["scale", "categories"])
def test_names_stay_text(values):
    name = r"$\a$" + HOSTILE  # as a formula, it would raise
    pc = RaggedPointCloud([[0, 0, 0]], attributes={name: values}, metadata=[{"source": name}])
    with pyplot.rc_context({"svg.fonttype": "none"}):
        pc.plot(name)[0].savefig(picture := io.StringIO(), format="svg")
    assert picture.getvalue().count(r">$\a$&lt;script&gt;alert(1)&lt;/script&gt;<") == 2
    assert (r">_$\b$<" in picture.getvalue()) == isinstance(values[0], str)
    assert caption(pc.show(name)).count("&lt;script&gt;") == 2
    assert "<script" not in caption(pc.show(name))


@BOTH
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"color": "lable"}, ValueError, "color must be one of 'label', 'cloud'.*got 'lable'"),
        ({"color": [1, 2]}, ValueError, "color must have one row per point"),
        ({"color": np.zeros((5, 8))}, ValueError, "one column"),
        ({"color": np.zeros(5, complex)}, TypeError, "real numbers"),
        ({"cmap": "veridis"}, ValueError, "cmap must be"),
        ({"boxes": np.zeros((1, 7))}, ValueError, "one set of boxes per cloud"),
        ({"convention": "kitti"}, ValueError, "convention must be"),
        ({"sample": np.zeros((1, 3))}, TypeError, "sample must be a RaggedPointCloud"),
        ({"sample": RaggedPointCloud([[0, 0, 0]])}, ValueError, "as many clouds"),
        ({"query": 0}, TypeError, "neighbors must be"),
        ({"up": "north"}, ValueError, "up must be"),
        ({"point_size": 0}, ValueError, "point_size must be"),
        ({"max_points": 0}, ValueError, "max_points must be at least 1"),
        ({"max_clouds": 1.5}, TypeError, "max_clouds must be an integer"),
    ],
)
def test_bad_arguments(pc, method, options, error, message):
    with pytest.raises(error, match=message):
        getattr(pc, method)(**options)
    assert not pyplot.get_fignums()


def test_bad_neighbours_axes_and_views(pc):
    for options, error, message in [
        ({"neighbors": pc.knn(1)}, TypeError, "needs query"),
        ({"neighbors": pc.knn(1), "query": 5}, ValueError, "below the 5 rows"),
        ({"neighbors": pc[0].knn(1), "query": 0}, ValueError, "search in this batch"),
        ({"neighbors": pc.knn(1, queries=pc.select([0])), "query": 0}, ValueError, "queries="),
        ({"ax": pyplot.gca()}, ValueError, "one Axes per cloud, 3"),
        ({"ax": "left"}, TypeError, "ax must be"),
        ({"view": "below"}, ValueError, "view must be"),
    ]:
        with pytest.raises(error, match=message):
            pc.plot(**options)
    with pytest.raises(ValueError, match="layout must be"):
        pc.show(layout="grid")


@pytest.mark.parametrize(("method", "missing"), [("show", "k3d"), ("plot", "matplotlib")])
def test_a_missing_extra_names_its_pip_line(pc, monkeypatch, method, missing):
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(ImportError, match=rf"needs {missing}.*pip install .*\[viz\]"):
        getattr(pc, method)()


def test_strings_of_any_length_are_categories():
    names, pc = ["tree", "car", "car"], RaggedPointCloud(np.eye(3))
    assert painted(pc, np.array(names, np.dtypes.StringDType())) == painted(pc, np.array(names))

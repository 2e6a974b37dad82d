"""One object of each public type, and a call of everything public that takes one.

Types, methods and functions are found by inspection, and arguments are chosen by their names. So a
new method needs nothing here, unless it has a new kind of argument or a kernel of its own behind an
option. What is missing makes `make_world` or `all_calls` fail, and say so.
"""

import collections.abc
import dataclasses
import inspect
import operator
import pickle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import raggedpc
from raggedpc import Boxes, RaggedArray, RaggedPointCloud
from raggedpc._basics.devices import to_device
from raggedpc.compat.open3d import RaggedTensor

# They neither hold nor take a batch, a ragged array or a result.
UNCONCERNED = {
    *("Dataset", "open_dataset", "read", "read_kitti_boxes", "read_kitti_calibration"),
    *("get_num_threads", "set_num_threads", "use_backend", "as_tensor"),
}
# Constructors from plain arrays, which check them as any argument is checked.
CONSTRUCTORS = "from_"
SLOW = ("plot", "show", "write")
SHAPE = (3, 3, 3)

ARGUMENTS = {
    **dict.fromkeys(("radius", "voxel_size", "threshold", "max_distance"), 0.3),
    **dict.fromkeys(("k", "num_samples", "min_neighbors", "n"), 3),
    "std_ratio": 1.0,
    "name": "bottom",
    "labels": "label",
    "size": 0.5,
    "max_pairs": 500,
    "how": "max",
    "fill": 0,
    "device": "cpu",
    "axis": 1,
    "low": 0.1,
    "high": 0.9,
    "matrix": np.eye(4).tolist(),
    "shape": SHAPE,
    "overwrite": True,
}


def _arguments_from(world, label):
    pc, owner = world["pc"], label.partition(".")[0]
    values = world["values"]
    if label.endswith(".to_dense"):
        values = world["per_voxel"]
    if ".segment_" in label:
        values = world["per_pair"]
    if label in ("raggedpc.knn", "raggedpc.radius_search"):
        values = world["features"]
    return {
        **ARGUMENTS,
        **world,
        "values": values,
        "points": world["values"],
        "rows": world["neighbors"],
        "other": world["tensor" if owner == "RaggedTensor" else "ragged"],
        "arrays": [world["ragged"]] * 2,
        "batches": [pc, pc],
        "samples": [pc, pc],
        **dict.fromkeys(("x", "y"), world["values"]),
        **dict.fromkeys(("x_splits", "y_splits"), pc.row_splits),
        "target": world["queries"],
        "scores": world["per_box"],
        "sets": [world["box_set"]] * 2,
        "mask_or_indices": [2, 0] if owner == "Boxes" else world["indices"],
        "path": world["folder"] / "out.parquet",
    }


# More calls, for options that take other kernels or more objects. A name stands for its argument.
OPTIONS = {
    "knn": [{"queries": "queries"}, {"max_distance": 0.2, "exclude_self": True}],
    "radius_search": [
        {"queries": "queries", "order": "distance"},
        {"max_neighbors": 3},
        {"max_neighbors": 3, "keep": "first"},
        {"max_neighbors": 3, "keep": "random", "exclude_self": True},
    ],
    "raggedpc.knn": [{"queries": "features", "metric": "cosine"}],
    "raggedpc.radius_search": [{"max_neighbors": 3, "keep": "random", "exclude_self": True}],
    "count_neighbors": [{"queries": "queries"}],
    "iter_radius_search": [{"queries": "queries"}],
    "voxel_downsample": [{"position": "nearest"}, {"position": "random", "reduce": "picked"}],
    "voxelize": [{"shape": SHAPE, "max_points": 2, "max_voxels": 9}, {"max_voxels": 9}],
    "curve_codes": [{"curve": "hilbert"}],
    "to_padded": [{"fill": "first"}],
    "blocks": [{"stride": 0.3, "min_points": 2}],
    "points_in_boxes": [{"boxes": "box_set"}],
    "reduce": [{"how": "mean"}],
    "segment_reduce": [{"how": "mean"}],
    "plot": [{"neighbors": "neighbors", "query": 0, "boxes": "boxes"}],
}
# For those that need one of their optional arguments.
INSTEAD = {
    "local_geometry": [{"k": 4}, {"radius": 0.3}],
    "estimate_normals": [{"k": 4}, {"radius": 0.3}],
    "write": [{"overwrite": True}],
    "fit_plane": [{"iterations": 11}],
    "register": [{"max_iterations": 1}],
}
SPECIAL = {
    "__repr__": repr,
    "_repr_html_": operator.methodcaller("_repr_html_"),
    "__iter__": list,
    "__reduce__": lambda target: pickle.loads(pickle.dumps(target)),
    "__getitem__": operator.itemgetter(-1),
    "__lt__": lambda target: (
        target[target.broadcast(target.counts) < 3] if type(target) is RaggedArray else None
    ),
    "__mul__": lambda target: target * target,
}
PICKS = {"slice": slice(1, None), "rows": [2, 0, 2]}


class Call(NamedTuple):
    label: str
    run: Any
    """Takes the world."""
    uses: frozenset[str]
    """The names of the objects in the world that it gets."""

    @property
    def is_repeatable(self):
        """Whether it is quick, and changes nothing in place."""
        return not (self.is_slow or self.label.endswith("_"))

    @property
    def is_slow(self):
        return any(f".{name}" in self.label for name in SLOW)


def public_types():
    found = {name: getattr(raggedpc, name) for name in {*raggedpc.__all__} - UNCONCERNED}
    return {kind for kind in found.values() if isinstance(kind, type)} | {RaggedTensor}


def make_world(clouds, device, folder):
    """Fresh objects, from `clouds` of float32 in the unit cube. They share what they really do."""
    rng = np.random.default_rng(0)
    labels = [rng.integers(3, size=len(cloud)) for cloud in clouds]
    pc = RaggedPointCloud.from_list(clouds, attributes={"label": labels}).to(device)
    rows = [np.c_[cloud[:3], np.full((len(cloud[:3]), 4), 0.5, "f4")] for cloud in clouds]
    boxes, voxels = RaggedArray.from_list(rows).to(device), pc.voxelize(0.34)

    def numbers(*shape):
        return to_device(rng.random(shape, np.float32), device)

    ragged = RaggedArray(numbers(pc.num_points, 2), pc.row_splits)
    world = {
        "pc": pc,
        "queries": RaggedPointCloud.from_list([cloud[::2] for cloud in clouds]).to(device),
        "boxes": boxes,
        "box_set": Boxes(boxes, attributes={"velocity": numbers(len(boxes.values), 2)}),
        "ragged": ragged,
        "features": RaggedArray(numbers(pc.num_points, 4), pc.row_splits),
        "tensor": RaggedTensor.from_row_splits(ragged.values, ragged.row_splits),
        "index": pc.build_index(0.3),
        "neighbors": (neighbors := pc.knn(3)),
        "voxels": voxels,
        "inside": pc.points_in_boxes(boxes),
        "pool": pc.roi_pool(boxes, 4),
        "geometry": pc.local_geometry(k=4),
        "planes": pc.fit_plane(0.1, iterations=3),
        "registration": pc.register(pc, 0.1, max_iterations=0),
        "values": numbers(pc.num_points, 3),
        "per_row": numbers(len(pc)),
        "ground": to_device(rng.random(pc.num_points) < 0.5, device),
        "per_pair": numbers(len(neighbors.indices), 3),
        "per_box": numbers(len(boxes.values)),
        "per_voxel": numbers(len(voxels)),
        "grid": numbers(len(pc), 2, *SHAPE),
        "indices": to_device(np.arange(0, pc.num_points, 3), device),
        "folder": Path(folder),
    }
    missing = public_types() - {type(each) for each in world.values()}
    assert not missing, f"add an object of each of {missing} to the world in {__file__}"
    return world


def public_names(target):
    fields = dataclasses.fields(target) if dataclasses.is_dataclass(target) else ()
    names = {*dir(type(target)), *(field.name for field in fields)}
    return sorted(name for name in names if not name.startswith(("_", CONSTRUCTORS)))


def all_calls(world, with_torch):
    calls, seen = [], set()
    for key, target in world.items():
        if type(target) in public_types() - seen and key not in ("queries", "boxes"):
            seen.add(type(target))
            calls += _calls_on(world, key)
    modules = [raggedpc, *([raggedpc.torch] if with_torch else [])]
    for module in modules:
        for name in sorted({*module.__all__} - UNCONCERNED):
            if inspect.isfunction(function := getattr(module, name)):
                label = f"{module.__name__}.{name}"
                calls += _calls_of(world, label, lambda _, function=function: function, set())
    return [call for call in calls if with_torch or not call.label.endswith(".pin_memory")]


def _calls_on(world, key):
    target, uses = world[key], frozenset([key])
    kind = type(target)
    for name in public_names(target):
        label = f"{kind.__name__}.{name}"

        def member(world, name=name):
            return getattr(world[key], name)

        if callable(getattr(kind, name, None)):
            yield from _calls_of(world, label, member, uses)
        else:
            yield Call(label, member, uses)
    for name, function in SPECIAL.items():
        if hasattr(kind, name):
            yield Call(f"{kind.__name__}.{name}", lambda w, f=function: f(w[key]), uses)
    for name, pick in PICKS.items() if kind in (Boxes, RaggedArray, RaggedPointCloud) else ():
        yield Call(f"{kind.__name__}[{name}]", lambda w, pick=pick: w[key][pick], uses)


def _calls_of(world, label, find, uses):
    name, known = label.rpartition(".")[2], _arguments_from(world, label)
    required = [
        each.name
        for each in inspect.signature(find(world)).parameters.values()
        if each.default is each.empty and each.kind != each.VAR_KEYWORD
    ]
    assert {*required} <= {*known}, f"give {label} its {required} in {__file__}"
    for options in INSTEAD.get(name) or [{}, *OPTIONS.get(label, OPTIONS.get(name, []))]:

        def arguments(world, options=options):
            known = _arguments_from(world, label)
            chosen = {name: known[name] for name in required}
            return chosen | {name: known.get(given, given) for name, given in options.items()}

        def run(world, arguments=arguments):
            caller = _call_with_gradients if ".torch." in label else _call
            return caller(find(world), arguments(world))

        given = [x for v in arguments(world).values() for x in (v if type(v) is list else [v])]
        taken = {key for key, each in world.items() if any(each is x for x in given)}
        yield Call(f"{label}{options or ''}", run, frozenset(uses | taken))


def _call(function, arguments):
    result = function(**arguments)
    return list(result) if isinstance(result, collections.abc.Iterator) else result


def _call_with_gradients(function, arguments):
    import torch

    for name in {"values", "grid", "x", "y"} & {*arguments}:
        arguments[name] = torch.tensor(arguments[name], requires_grad=True)
    result = function(**arguments)
    if isinstance(result, torch.Tensor):
        result.sum().backward()
    return result

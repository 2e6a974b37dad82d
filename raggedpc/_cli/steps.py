"""The steps of ``raggedpc process``: their flags, how their values are spelled, what they call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import raggedpc
from raggedpc import RaggedPointCloud
from raggedpc._basics.devices import namespace, on_device
from raggedpc._ops.ground import HEIGHT_REACH, ground_halo

Words = Sequence[str]
Parser = Callable[[Words], Any]
Halo = float | str | None
"""How far a step looks, or why no distance is enough. None if a survey has another exact way."""

_UNCLASSIFIED, _GROUND = 1, 2  # as LAS numbers them
_FEATURES = ("linearity", "planarity", "sphericity", "verticality")


def _numbers(*counts: int, kind: type = float) -> Parser:
    def parse(words: Words) -> Any:
        wanted = f"{' or '.join(map(str, counts))} {'whole ' * (kind is int)}number"
        try:
            values = [kind(word) for word in words]
        except ValueError:
            values = []
        if len(values) not in counts:
            raise ValueError(f"must be {wanted}{'s' * (counts != (1,))}, got {','.join(words)!r}")
        return values if len(values) > 1 else values[0]

    return parse


_NUMBER, _INTEGER, _PER_AXIS = _numbers(1), _numbers(1, kind=int), _numbers(1, 3)


def _word(words: Words) -> str:
    if len(words) != 1 or not words[0]:
        raise ValueError(f"must be a name, got {','.join(words)!r}")
    return words[0]


def _flag(words: Words) -> bool:
    word = ",".join(words)
    if word.lower() not in ("true", "false"):
        raise ValueError(f"must be true or false, got {word!r}")
    return word.lower() == "true"


def _crop(pc: RaggedPointCloud, box: list[float]) -> RaggedPointCloud:
    return pc.crop(box[:3], box[3:])


def _transform(pc: RaggedPointCloud, matrix: list[float]) -> RaggedPointCloud:
    return pc.transform(np.reshape([*matrix, 0, 0, 0, 1][:16], (4, 4)))


def _poisson(pc: RaggedPointCloud, priority: str | None = None, **others: Any) -> RaggedPointCloud:
    return pc.poisson_sample(priority=priority and _attribute(pc, priority), **others)


def _normals(pc: RaggedPointCloud, **arguments: Any) -> RaggedPointCloud:
    return pc.with_attributes(normals=pc.estimate_normals(**arguments))


def _features(pc: RaggedPointCloud, **arguments: Any) -> RaggedPointCloud:
    shape = pc.local_geometry(**arguments)
    return pc.with_attributes(**{name: getattr(shape, name) for name in _FEATURES})


def _ground(pc: RaggedPointCloud, **arguments: Any) -> RaggedPointCloud:
    """Other classes stay, but what was ground and is not found to be becomes unclassified."""
    is_ground, xp = pc.classify_ground(**arguments), namespace(pc.points)
    with on_device(pc.device):
        has_classes = "classification" in pc.attributes
        old = _classes(pc) if has_classes else xp.full(pc.num_points, _UNCLASSIFIED, np.uint8)
        classes = xp.where(is_ground, _GROUND, xp.where(old == _GROUND, _UNCLASSIFIED, old))
        return pc.with_attributes(classification=classes.astype(old.dtype, copy=False))


def _height(pc: RaggedPointCloud, **arguments: Any) -> RaggedPointCloud:
    if "classification" not in pc.attributes:
        raise ValueError("there is no attribute 'classification'; put --ground before it")
    with on_device(pc.device):
        is_ground = _classes(pc) == _GROUND
    return pc.with_attributes(height=pc.height_above_ground(is_ground, **arguments))


def _classes(pc: RaggedPointCloud) -> Any:
    classes = pc.attributes["classification"]
    if classes.ndim != 1 or classes.dtype.kind not in "iuf":
        raise ValueError(
            "the attribute 'classification' must have a number for each point, got "
            f"{classes.dtype} of shape {classes.shape}; put --drop classification before --ground"
        )
    return classes


def _cluster(pc: RaggedPointCloud, **arguments: Any) -> RaggedPointCloud:
    return pc.with_attributes(cluster=pc.cluster(**arguments))


def _drop(pc: RaggedPointCloud, names: list[str]) -> RaggedPointCloud:
    for name in names:
        _attribute(pc, name)
    return pc.with_attributes(**dict.fromkeys(names))


def _attribute(pc: RaggedPointCloud, name: str) -> Any:
    if name not in pc.attributes:
        raise ValueError(f"there is no attribute {name!r}, only {list(pc.attributes)}")
    return pc.attributes[name]


def _method(name: str) -> Callable[..., RaggedPointCloud]:
    return lambda pc, **arguments: getattr(pc, name)(**arguments)


def _always(halo: Halo) -> Callable[..., Halo]:
    return lambda **_: halo


def _its_radius(radius: float | None = None, **_: Any) -> Halo:
    reason = "the k nearest points may be any distance away; bound them, as in k=16,radius=2"
    return reason if radius is None else radius


def _ground_halo(**arguments: Any) -> Halo:
    return ground_halo(**{name: arguments[name] for name in {"cell", "window"} & {*arguments}})


def _poisson_halo(relative: bool = False, **_: Any) -> Halo:
    return "relative=true needs the size of the whole cloud; give a length" if relative else None


def _voxel_halo(position: str = "mean", **_: Any) -> Halo:
    reason = "position=random depends on every point before it; use position=nearest"
    return reason if position == "random" else None


@dataclass(frozen=True)
class Kind:
    """A flag. Its `leading` arguments come first and need no names; `named` ones are optional."""

    usage: str
    help: str
    run: Callable[..., RaggedPointCloud]
    leading: Mapping[str, Parser]
    named: Mapping[str, Parser] = field(default_factory=dict)
    halo: Callable[..., Halo] = field(kw_only=True)
    attributes: tuple[str, ...] = field(default=(), kw_only=True)  # that it reads if they are there

    @property
    def may_be_bare(self) -> bool:
        return self.usage.startswith("[")


KINDS = {
    "crop": Kind(
        "X0,Y0,Z0,X1,Y1,Z1",
        "Keep the points within these corners. -inf or inf leaves a side open.",
        _crop,
        {"box": _numbers(6)},
        halo=_always(0.0),
    ),
    "transform": Kind(
        "MATRIX",
        "Apply an affine map: 12 or 16 numbers, row by row.",
        _transform,
        {"matrix": _numbers(12, 16)},
        halo=_always(0.0),
        attributes=("normals",),
    ),
    "voxel": Kind(
        "SIZE",
        "Keep one point per voxel. Also position=mean|nearest|center|random, seed=N, origin=X,Y,Z.",
        _method("voxel_downsample"),
        {"voxel_size": _PER_AXIS},
        {"position": _word, "seed": _INTEGER, "origin": _PER_AXIS},
        halo=_voxel_halo,
    ),
    "poisson": Kind(
        "RADIUS",
        "Thin so that no two points are closer. Also seed=N, priority=ATTRIBUTE and relative=true.",
        _poisson,
        {"radius": _NUMBER},
        {"seed": _INTEGER, "priority": _word, "relative": _flag},
        halo=_poisson_halo,
    ),
    "farthest": Kind(
        "N",
        "Keep N points by farthest-point sampling.",
        _method("farthest_point_sample"),
        {"num_samples": _INTEGER},
        halo=_always("each pick depends on all points, however far; use --poisson"),
    ),
    "random": Kind(
        "N",
        "Keep N random points. Also seed=N.",
        _method("random_sample"),
        {"num_samples": _INTEGER},
        {"seed": _INTEGER},
        halo=_always("it draws from all points, however far; use --poisson or --voxel"),
    ),
    "radius-outliers": Kind(
        "RADIUS,MIN_NEIGHBORS",
        "Drop the points with too few neighbours.",
        _method("remove_radius_outliers"),
        {"radius": _NUMBER, "min_neighbors": _INTEGER},
        halo=_its_radius,
    ),
    "statistical-outliers": Kind(
        "K,STD_RATIO",
        "Drop the points that are unusually far from their K nearest.",
        _method("remove_statistical_outliers"),
        {"k": _INTEGER, "std_ratio": _NUMBER},
        halo=_always("its limit comes from all points, however far; use --radius-outliers"),
    ),
    "normals": Kind(
        "k=K|radius=R",
        "Set the attribute normals. Also viewpoint=X,Y,Z.",
        _normals,
        {},
        {"k": _INTEGER, "radius": _NUMBER, "viewpoint": _numbers(3)},
        halo=_its_radius,
    ),
    "features": Kind(
        "k=K|radius=R",
        "Set the attributes linearity, planarity, sphericity and verticality.",
        _features,
        {},
        {"k": _INTEGER, "radius": _NUMBER},
        halo=_its_radius,
    ),
    "ground": Kind(
        "[SETTINGS]",
        "Give the ground the classification 2. Also cell=1, slope=0.15, window=18, threshold=0.5 "
        "and scalar=1.25, where lengths are for metres.",
        _ground,
        {},
        dict.fromkeys(("cell", "slope", "window", "threshold", "scalar"), _NUMBER),
        halo=_ground_halo,
        attributes=("classification",),
    ),
    "height": Kind(
        "[SETTINGS]",
        "Set the attribute height, above the points of classification 2. Also "
        f"max_distance={HEIGHT_REACH:g}.",
        _height,
        {},
        {"max_distance": _NUMBER},
        halo=lambda max_distance=HEIGHT_REACH: max_distance,
        attributes=("classification",),
    ),
    "cluster": Kind(
        "RADIUS",
        "Set the attribute cluster to DBSCAN labels. Also min_points=N.",
        _cluster,
        {"radius": _NUMBER},
        {"min_points": _INTEGER},
        halo=_always("a cluster may reach any distance, and is numbered among all others"),
    ),
    "drop": Kind("NAME,...", "Remove these attributes.", _drop, {"names": list}, halo=_always(0.0)),
}


@dataclass(frozen=True)
class Step:
    flag: str
    arguments: Mapping[str, Any]

    def __call__(self, pc: RaggedPointCloud) -> RaggedPointCloud:
        return KINDS[self.flag].run(pc, **self.arguments)

    @property
    def attributes(self) -> list[str]:
        """Those that it reads, changes or removes."""
        priority = [self.arguments["priority"]] if "priority" in self.arguments else []
        return [*KINDS[self.flag].attributes, *self.arguments.get("names", ()), *priority]

    def __str__(self) -> str:
        """One spelling for all that mean the same. Resume records hold it, so it cannot change."""
        values = {name: np.ravel(value).tolist() for name, value in sorted(self.arguments.items())}
        parts = (f"{name}={','.join(map(str, value))}" for name, value in values.items())
        return f"--{self.flag} {','.join(parts)}".removesuffix(" ")


def parse_step(flag: str, text: str) -> Step:
    """A step from a value such as `0.1,0.1,0.2,position=nearest`, or a ValueError."""
    kind = KINDS[flag]
    parsers = {**kind.leading, **kind.named}
    arguments = {}
    for name, words in ({} if kind.may_be_bare and not text else _by_name(text, kind)).items():
        if name not in parsers:
            raise ValueError(f"it has no setting {name!r}, only {', '.join(parsers)}")
        try:
            arguments[name] = parsers[name](words)
        except ValueError as error:
            raise ValueError(f"{name} {error}") from None
    if not (arguments or kind.may_be_bare) or not set(kind.leading) <= set(arguments):
        raise _misspelled(text, kind)
    step = Step(flag, arguments)
    _rehearse(step)
    return step


def _by_name(text: str, kind: Kind) -> dict[str, list[str]]:
    """Words before any `name=` go to the leading arguments, and later ones to the last name."""
    leading: list[str] = []
    groups: dict[str, list[str]] = {}
    current = leading
    for word in text.split(","):
        name, equals, value = (part.strip() for part in word.rpartition("="))
        if equals:
            name = name.replace("-", "_")
            if name in groups:
                raise ValueError(f"{name} is given twice")
            current = groups[name] = []
        current.append(value)
    pieces = [leading] if leading and len(kind.leading) == 1 else [[word] for word in leading]
    unnamed = dict(zip(kind.leading, pieces, strict=False))
    if len(pieces) > len(kind.leading) or set(unnamed) & set(groups):
        raise _misspelled(text, kind)
    return {**unnamed, **groups}


def _misspelled(text: str, kind: Kind) -> ValueError:
    if kind.may_be_bare:
        settings = ", ".join(f"{name}=" for name in kind.named)
        return ValueError(f"it takes nothing or {settings}, got {text!r}; put inputs before it")
    return ValueError(f"it takes {kind.usage}, got {text!r}")


def _rehearse(step: Step) -> None:
    """Have the method check its arguments, on a cloud without points, before any file is read."""
    needed = set(step.attributes) - ({"normals"} if step.flag == "transform" else set())
    nothing = RaggedPointCloud(np.empty((0, 3)), attributes={name: np.empty(0) for name in needed})
    with raggedpc.use_backend("numpy"):
        step(nothing)


@dataclass(frozen=True)
class Pipeline:
    """Steps in order, on a device. It pickles, to reach the workers."""

    steps: Sequence[Step] = ()
    device: str = "cpu"

    def __call__(self, pc: RaggedPointCloud) -> RaggedPointCloud:
        pc = pc.to(self.device)
        for step in self.steps:
            try:
                pc = step(pc)
            except ValueError as error:
                raise ValueError(f"--{step.flag}: {error}") from error
        return pc

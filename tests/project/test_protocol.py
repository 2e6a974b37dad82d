"""Every back end offers every primitive, with the arguments that its protocol names."""

import importlib
import inspect
import pkgutil

import pytest

from raggedpc._backends import protocol
from raggedpc._backends.conformance import Everywhere, OnCpu, OnGpu

# Each with the name of its module.
PROTOCOLS = {
    kind: module.name
    for module in pkgutil.iter_modules(protocol.__path__)
    for kind in vars(importlib.import_module(f"{protocol.__name__}.{module.name}")).values()
    if getattr(kind, "_is_protocol", False) and kind.__module__.endswith(f".{module.name}")
}
PRIMITIVES = sorted(set(PROTOCOLS.values()))


def test_the_primitives_are_found():
    assert set(PRIMITIVES) >= {"radius_search", "poisson_sample", "boxes", "knn"}


def test_mypy_is_shown_every_primitive():
    shown = {kind for each in (Everywhere, OnCpu, OnGpu) for kind in each.__annotations__.values()}
    assert shown == set(PROTOCOLS)


@pytest.mark.parametrize("primitive", PRIMITIVES)
def test_signatures(backend, primitive):
    package = {"numba1": "numba", "numba2": "numba", "emulated": "cuda"}.get(backend.name)
    module = importlib.import_module(f"raggedpc._backends.{package or backend.name}.{primitive}")
    own = OnCpu if backend.device == "cpu" else OnGpu
    offered = [*Everywhere.__annotations__.values(), *own.__annotations__.values()]
    kinds = [kind for kind in offered if PROTOCOLS[kind] == primitive]
    assert kinds
    for name, method in (member for kind in kinds for member in inspect.getmembers(kind)):
        if not name.startswith("_"):
            wanted = list(inspect.signature(method).parameters)[1:]
            bound = inspect.signature(getattr(module, name)).bind(*wanted)
            assert list(bound.arguments) == wanted, name

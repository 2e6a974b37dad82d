"""Edits each array of each public type in place, and then calls all that takes the object.

    python -m tests.safety.edits BACKEND [SEED]

It prints each step first, so after a crash the last line names the cause.
"""

import importlib.util
import sys
import tempfile
import warnings
from collections.abc import Mapping

import numpy as np

from raggedpc._basics.devices import is_array, on_device, to_device, to_host
from tests import backends
from tests.safety import calls

REFUSALS = (ValueError, TypeError, IndexError, MemoryError)
# Numba's words, with NUMBA_BOUNDSCHECK=1.
OUT_OF_BOUNDS = "index is out of bounds"
CLOUD_SIZES = (70, 0, 1, 41)


def _write(change):
    def edit(array, rng, device):
        numbers = to_host(array).copy()
        change(numbers.reshape(-1), rng)
        with on_device(device):
            array[...] = to_device(numbers, device)

    return edit


def _some(value):
    return _write(
        lambda flat, rng: flat.put(rng.integers(len(flat), size=len(flat) // 4 + 1), value)
    )


def _set(name, value):
    return lambda array, *_: setattr(array, name, value(array))


INTEGER_EDITS = {
    "shifted": _write(lambda flat, _: np.add(flat, 20_000, out=flat)),
    "last raised": _write(lambda flat, _: flat.put(-1, flat[-1] + 10**7)),
    "last lowered": _write(lambda flat, _: flat.put(-1, flat[-1] - 1)),
    "inside shuffled": _write(lambda flat, rng: rng.shuffle(flat[1:-1])),
    "one huge": _write(lambda flat, _: flat.put(len(flat) // 2, 2**45)),
    "zeros": _write(lambda flat, _: flat.fill(0)),
    "negative": _some(-(10**9)),
    "extreme": _some([2**63 - 1, -(2**63), 2**62]),
}
FLOAT_EDITS = {
    "NaN": _some(np.nan),
    "infinite": _some([np.inf, -np.inf]),
    "huge": _some([3e38, -3e38]),
    "all NaN": _write(lambda flat, _: flat.fill(np.nan)),
}
MASK_EDITS = {"none": INTEGER_EDITS["zeros"], "some": _some(True)}
# The emulator cannot set these, and the host checks them alike for every device.
LAYOUT_EDITS = {
    "one row": _set("shape", lambda array: (1, array.size)),
    "one column": _set("shape", lambda array: (array.size, 1)),
    "narrower": _set("dtype", lambda array: f"{array.dtype.kind}{array.itemsize // 2}"),
    "other kind": _set("dtype", lambda array: "i4" if array.dtype.kind == "f" else "f8"),
    "swapped": _set("dtype", lambda array: array.dtype.newbyteorder()),
}


def stored_arrays(world):
    """The way to each array that an object hands out, and does not make anew each time."""
    for key, target in world.items():
        for name in calls.public_names(target) if type(target) in calls.public_types() else ():
            value = getattr(target, name)
            if is_array(value) and value is getattr(target, name):
                yield key, name, None
            elif isinstance(value, Mapping):
                yield from ((key, name, entry) for entry in value if is_array(value[entry]))


def _follow(world, key, name, entry):
    value = getattr(world[key], name)
    return value if entry is None else value[entry]


def _edits_for(array, is_host):
    if array.dtype.kind == "b":
        layouts = {name: LAYOUT_EDITS[name] for name in ("one row", "one column")}
        return MASK_EDITS | (layouts | {"bytes": _set("dtype", lambda _: "u1")} if is_host else {})
    return (FLOAT_EDITS if array.dtype.kind == "f" else INTEGER_EDITS) | (
        LAYOUT_EDITS if is_host else {}
    )


def _attempt(call, world):
    try:
        call.run(world)
    except REFUSALS as error:
        if OUT_OF_BOUNDS in str(error):
            raise
        return True
    return False


def run(device, seed, log=print):
    """Return how many calls were made on edited objects, and how many of them were refused."""
    rng, is_host = np.random.default_rng(seed), device == "cpu"
    clouds = [rng.random((size, 3), np.float32) for size in CLOUD_SIZES]
    with_torch = is_host and importlib.util.find_spec("torch") is not None
    if with_torch:
        importlib.import_module("raggedpc.torch")
    outcomes = []
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        world = calls.make_world(clouds, device, folder)
        every = calls.all_calls(world, with_torch)
        quick = [call for call in every if not call.is_slow]
        if not is_host:  # cuSPARSE is not installed.
            every = quick = [call for call in quick if not call.label.endswith("to_scipy")]
        for call in every:  # Or a wrong argument would pass for a refusal.
            log("unedited", call.label)
            call.run(world)
        for path in list(stored_arrays(world)):
            edits = _edits_for(_follow(world, *path), is_host)
            names = rng.permutation(list(edits))
            for at, name in enumerate(names if is_host else names[: len(FLOAT_EDITS)]):
                edited = calls.make_world(clouds, device, folder)
                edits[name](_follow(edited, *path), rng, device)
                for call in quick if at else every:
                    if path[0] in call.uses:
                        log(*path, name, call.label)
                        outcomes.append(_attempt(call, edited))
    return len(outcomes), sum(outcomes)


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    with backends.activated(sys.argv[1]) as active:
        print(*run(active.device, int(sys.argv[2]) if sys.argv[2:] else 0))

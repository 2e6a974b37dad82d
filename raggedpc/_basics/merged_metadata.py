"""The metadata of one cloud that is made of several."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from raggedpc._basics.reference_systems import require_one_frame

# These tell how one file was encoded, so that files of one survey may well differ in them.
ENCODING_KEYS = ("las", "las_scale", "las_offset", "pcd_data")


def merged_metadata(
    clouds: Sequence[tuple[object, Mapping[str, Any]]], *, timed: bool
) -> tuple[dict[str, Any], set[str]]:
    """Each key from the first cloud that has it, but the finest LAS scale of all.

    The arguments are those of `require_one_frame`. Also gives the keys whose values disagree.
    """
    require_one_frame(clouds, timed=timed)
    merged: dict[str, Any] = {}
    differing = set()
    for _, entry in clouds:
        for key, value in entry.items():
            first = merged.setdefault(key, value)
            if key not in ("crs", *ENCODING_KEYS) and not _equal(first, value):
                differing.add(key)
    scales = [np.broadcast_to(e["las_scale"], 3) for _, e in clouds if "las_scale" in e]
    if len(scales) > 1:
        merged["las_scale"] = np.min(scales, axis=0).tolist()
    return merged, differing


def _equal(first: Any, second: Any) -> bool:
    """Values may be arrays or hold some, which `==` would not tell and `repr` would shorten."""
    with np.printoptions(threshold=np.iinfo(np.intp).max, floatmode="unique"):
        return first is second or repr(first) == repr(second)

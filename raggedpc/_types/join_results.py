"""Joining results as if they had been computed on the joined batches."""

import dataclasses
import itertools
from typing import Any, TypeVar

import numpy as np

from raggedpc._basics.devices import Array, namespace, on_device, require_device
from raggedpc._basics.row_splits import checked_on_host, counts_from_splits, splits_from_counts
from raggedpc._basics.validation import MAX_INT32
from raggedpc._types.index_rows import IndexRows
from raggedpc._types.joining import join

_Result = TypeVar("_Result", bound=Any)


def join_results(results: list[_Result], name: str) -> _Result:
    """At least one dataclass of one type. Fields that hold no indices are laid end to end."""
    first = results[0]
    for result in results:
        require_device(result.device, first.device, name)
    with on_device(first.device):
        joined = _shifted(results) if isinstance(first, IndexRows) else {}
    for field in {each.name for each in dataclasses.fields(first)} - joined.keys():
        arrays = [getattr(result, field) for result in results]
        lacking = [array is None for array in arrays]
        if any(lacking) and not all(lacking):
            raise ValueError(
                f"{name} must have {field} in all samples or in none, but has them in sample "
                f"{lacking.index(False)} and not in sample {lacking.index(True)}"
            )
        joined[field] = None if all(lacking) else join(arrays, f"the {field} of {name}")
    return type(first)(**joined)


def _shifted(results: list[Any]) -> dict[str, Any]:
    """The fields of `IndexRows`, each of which counts on from the result before."""
    parts, splits = zip(*(result._arrays() for result in results), strict=True)
    *firsts, num_points = itertools.accumulate((r._num_points for r in results), initial=0)
    dtype = np.result_type(*(part.dtype for part in parts)) if num_points <= MAX_INT32 else np.int64
    shifted = [part.astype(dtype, copy=False) + at for part, at in zip(parts, firsts, strict=True)]
    return {
        "indices": namespace(parts[0]).concatenate(shifted),
        "row_splits": _appended([(each.array, each.total) for each in splits]),
        "_cloud_row_splits": _appended([(r._cloud_row_splits, len(r)) for r in results]),
        "_point_row_splits": _appended([(r._point_row_splits, r._num_points) for r in results]),
        "_num_points": num_points,
    }


def _appended(splits_and_totals: list[tuple[Array, int]]) -> Array:
    counts = [counts_from_splits(checked_on_host(*each)) for each in splits_and_totals]
    return splits_from_counts(join(counts, "row_splits"))

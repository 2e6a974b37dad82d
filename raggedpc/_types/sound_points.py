"""A batch's points as kernels may take them, whatever users have done to its arrays."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

from raggedpc._backends.sound_splits import sound_splits
from raggedpc._basics.coordinates import require_points_layout
from raggedpc._basics.devices import on_own_device
from raggedpc._basics.row_splits import Splits
from raggedpc._types.ragged_array import RaggedArray

_Function = TypeVar("_Function", bound=Callable[..., Any])


def on_sound_points(operation: _Function) -> _Function:
    """As `on_own_device`, and the operation gets the `sound_points` of its first argument."""

    @functools.wraps(operation)
    def wrapper(points: RaggedArray, /, *args: Any, **kwargs: Any) -> Any:
        return operation(sound_points(points), *args, **kwargs)

    return cast(_Function, on_own_device(wrapper))


def sound_points(points: RaggedArray) -> RaggedArray:
    """The same values over private, sound splits: see `sound_splits`. Never hand it to users.

    Its own result passes through at no cost.
    """
    return sound_pair(points, None)[0]


@overload
def sound_pair(points: RaggedArray, queries: RaggedArray) -> tuple[RaggedArray, RaggedArray]: ...
@overload
def sound_pair(
    points: RaggedArray, queries: RaggedArray | None
) -> tuple[RaggedArray, RaggedArray | None]: ...
def sound_pair(
    points: RaggedArray, queries: RaggedArray | None
) -> tuple[RaggedArray, RaggedArray | None]:
    """`sound_points` of both, which are on one device, in one launch."""
    named = {"the batch": points, "queries": queries}
    unsure = {name: rows for name, rows in named.items() if rows is not None and not rows._is_sound}
    if not unsure:
        return points, queries
    for name, rows in unsure.items():
        require_points_layout(rows.values, name)
    given = [Splits(rows.row_splits, len(rows.values), name) for name, rows in unsure.items()]
    sound = {
        # A view, so that a shape or a dtype that is set later does not reach a kept index.
        name: RaggedArray._trusted(rows.values.view(), splits, is_sound=True)
        for (name, rows), splits in zip(unsure.items(), sound_splits(*given), strict=True)
    }
    return sound.get("the batch", points), sound.get("queries", queries)

"""Batching a DataLoader's samples."""

from collections.abc import Iterable, Mapping
from typing import Any

from torch.utils.data import default_collate

from raggedpc import Boxes, RaggedArray, RaggedPointCloud, RoiPool
from raggedpc._basics.untraced import untraced
from raggedpc._types.join_results import join_results
from raggedpc._types.moving import Movable


@untraced
def collate(samples: Iterable[Any]) -> Any:
    """Join samples into a batch: the `collate_fn` of a DataLoader.

    A `RaggedPointCloud`, `RaggedArray` or `Boxes` is concatenated with its like. Results such as
    `Neighbors`, `Voxels` and `BoxPoints` are joined as if computed on the joined batch. All may lie
    inside dicts, tuples and lists, which keep their structure. Everything else goes to PyTorch's
    `default_collate`.

    Raises
    ------
    ValueError
        If the samples differ in structure, or plain arrays in shape.

    Examples
    --------
    >>> import raggedpc.torch
    >>> one, two = (raggedpc.RaggedPointCloud([[0, 0, 0]] * n) for n in (1, 2))
    >>> pc, labels = raggedpc.torch.collate([(one, 7), (two, 9)])
    >>> pc.counts, labels
    (array([1, 2]), tensor([7, 9]))
    """
    samples = list(samples)
    if not samples:
        raise ValueError("samples must hold at least one sample, got none")
    return _collate(samples, "samples[i]")


def _collate(samples: list[Any], path: str) -> Any:
    first = samples[0]
    _require_alike(samples, path)
    if isinstance(first, RaggedPointCloud | RaggedArray | Boxes):
        return type(first).concatenate(samples)
    if isinstance(first, RoiPool):
        raise TypeError(
            f"{path} is a RoiPool, which does not know how many points its indices count from. "
            "Put its arrays in RaggedArrays, as in RaggedArray(pool.points, pool.box_row_splits), "
            "or call roi_pool on the batch."
        )
    if isinstance(first, Movable):
        return join_results(samples, path)
    if isinstance(first, Mapping):
        return {key: _collate([each[key] for each in samples], f"{path}[{key!r}]") for key in first}
    if isinstance(first, tuple | list):
        columns = enumerate(zip(*samples, strict=True))
        fields = [_collate(list(column), f"{path}[{at}]") for at, column in columns]
        return getattr(first, "_make", type(first))(fields)
    return default_collate(samples)


def _require_alike(samples: list[Any], path: str) -> None:
    forms = [_form(sample) for sample in samples]
    for at, form in enumerate(forms):
        if form != forms[0]:
            raise ValueError(
                f"{path} must be alike in all samples, but is {forms[0]} in sample 0 and {form} in "
                f"sample {at}. Data of varying length goes in a RaggedPointCloud's attributes, or "
                "in a RaggedArray."
            )


def _form(sample: Any) -> str:
    if isinstance(sample, Movable):
        return f"a {type(sample).__name__}"
    if isinstance(sample, Mapping):
        return f"a mapping with the keys {sorted(sample, key=repr)}"
    if isinstance(sample, tuple | list):
        return f"a sequence of {len(sample)}"
    shape = tuple(getattr(sample, "shape", ()))
    return f"an array of shape {shape}" if shape else "a single value"

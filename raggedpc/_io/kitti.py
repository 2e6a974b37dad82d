"""The label and calibration files of KITTI's object benchmark."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from raggedpc._basics.validation import as_flag
from raggedpc._cloud.box_set import Boxes
from raggedpc._io import text
from raggedpc._io.paths import Paths, file_or_files
from raggedpc._io.scan import naming
from raggedpc._io.storage import Location, PathLike, StorageOptions
from raggedpc._types.joining import as_list
from raggedpc._types.ragged_array import RaggedArray

# After the class name, a label has h, w, l, x, y, z, ry from its eighth value on.
_BOX_COLUMNS = (10, 11, 12, 7, 8, 9, 13)
_ATTRIBUTE_COLUMNS: dict[str, int | slice] = {
    "truncated": 0,
    "occluded": 1,
    "alpha": 2,
    "image_box": slice(3, 7),
}
_LABEL_VALUES = 14
# The object benchmark's name for each matrix, then the tracking benchmark's.
_RECTIFICATION = ("R0_rect", "R_rect")
_LIDAR_TO_CAMERA = ("Tr_velo_to_cam", "Tr_velo_cam")


@overload
def read_kitti_boxes(
    path: Paths,
    *,
    as_boxes: Literal[True],
    classes: Iterable[str] | None = None,
    storage_options: StorageOptions = None,
) -> Boxes: ...
@overload
def read_kitti_boxes(  # type: ignore[overload-overlap]
    path: PathLike,
    *,
    as_boxes: Literal[False] = False,
    classes: Iterable[str] | None = None,
    storage_options: StorageOptions = None,
) -> tuple[NDArray[np.float64], list[str]]: ...
@overload
def read_kitti_boxes(
    path: Iterable[PathLike],
    *,
    as_boxes: Literal[False] = False,
    classes: Iterable[str] | None = None,
    storage_options: StorageOptions = None,
) -> tuple[RaggedArray, list[str]]: ...
def read_kitti_boxes(
    path: Paths,
    *,
    as_boxes: bool = False,
    classes: Iterable[str] | None = None,
    storage_options: StorageOptions = None,
) -> Any:
    """Read the boxes of a KITTI label file, with their class names.

    Parameters
    ----------
    path : path, URL, glob, or a list of these
        A file of `label_2`, or of detections with a score at the end of each line.
    as_boxes : bool
        Whether to return one `Boxes` instead, with a row per file. Its attributes are `name`,
        `truncated`, `occluded`, `alpha`, `image_box`, and `score` if any line has one.
    classes : list of str, optional
        Read only these. A `Boxes` then has `label`, the position in this list, instead of `name`,
        so that it can move to a GPU.
    storage_options : dict, optional
        As for `read`.

    Returns
    -------
    boxes : (M, 7) float64
        x, y, z, h, w, l, ry in the rectified camera frame, for `convention="kitti_camera"`.
        `DontCare` lines are not boxes. An empty file gives none. A list or a glob gives a
        `RaggedArray` with a row per file.
    names : list of str
        Each box's class, such as "Car".

    Raises
    ------
    ValueError
        If a line is not a label. The message has the file and the line.

    Examples
    --------
    >>> import pathlib, tempfile, raggedpc
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "000000.txt")
    ...     _ = path.write_text("Car 0 0 0 0 0 9 9 1.5 1.6 3.9 2 1.7 20 0.1")
    ...     boxes, names = raggedpc.read_kitti_boxes(path)
    >>> boxes.tolist(), names
    ([[2.0, 1.7, 20.0, 1.5, 1.6, 3.9, 0.1]], ['Car'])
    """
    as_boxes = as_flag(as_boxes, "as_boxes")
    if classes is not None:
        classes = as_list(classes, "classes")
        if not all(isinstance(name, str) for name in classes):
            raise TypeError(f'classes must be names, such as ["Car", "Cyclist"], got {classes!r}')
    found = file_or_files(path, storage_options)
    files = [
        _read_labels(each, classes) for each in (found if isinstance(found, list) else [found])
    ]
    table = np.concatenate([np.empty((0, _LABEL_VALUES + 1)), *(own for own, _ in files)])
    names = [name for _, own in files for name in own]
    counts = np.array([len(own) for own, _ in files], np.int64)
    rows = RaggedArray.from_counts(table[:, _BOX_COLUMNS], counts)
    if not as_boxes:
        return rows if isinstance(found, list) else rows.values, names
    attributes = {name: table[:, columns] for name, columns in _ATTRIBUTE_COLUMNS.items()}
    if not np.isnan(table[:, -1]).all():
        attributes["score"] = table[:, -1]
    if classes is None:
        attributes["name"] = np.array(names, str)
    else:
        attributes["label"] = np.array([classes.index(name) for name in names], np.int64)
    return Boxes(rows, convention="kitti_camera", attributes=attributes)


def _read_labels(
    file: Location, classes: list[str] | None
) -> tuple[NDArray[np.float64], list[str]]:
    """Each label's numbers, which end with its score or NaN, and its class."""
    rows, names = [], []
    with naming(file):
        lines = text.read_lines(file)
        for number in text.content_line_numbers(lines):
            name, *words = lines[number - 1].split()
            if len(words) not in (_LABEL_VALUES, _LABEL_VALUES + 1) or text.is_number(name):
                raise ValueError(
                    f"line {number} must be a class name and {_LABEL_VALUES} numbers, or one more "
                    f"for a score, got {text.excerpt(lines[number - 1])}"
                )
            if name.lower() != "dontcare" and (classes is None or name in classes):
                rows.append([*_finite_numbers(words, number), np.nan][: _LABEL_VALUES + 1])
                names.append(name)
    return np.array(rows, np.float64).reshape(-1, _LABEL_VALUES + 1), names


def read_kitti_calibration(
    path: Paths, *, storage_options: StorageOptions = None
) -> NDArray[np.float64]:
    """Read the matrix that takes a KITTI sweep into the frame of its labels.

    Parameters
    ----------
    path : path, URL, glob, or a list of these
        A file of `calib`.
    storage_options : dict, optional
        As for `read`.

    Returns
    -------
    (4, 4) float64, or (B, 4, 4) for a list or a glob
        `R0_rect @ Tr_velo_to_cam`, from the LiDAR to the rectified camera, for `pc.transform`.

    Raises
    ------
    ValueError
        If either matrix is missing, repeated or malformed. The message names the file.

    Examples
    --------
    >>> import pathlib, tempfile, raggedpc
    >>> lines = "R0_rect: 1 0 0 0 1 0 0 0 1\\nTr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 0"
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "000000.txt")
    ...     _ = path.write_text(lines)
    ...     matrix = raggedpc.read_kitti_calibration(path)
    >>> (matrix @ [10, 0, 0, 1]).tolist()
    [0.0, 0.0, 10.0, 1.0]
    """
    found = file_or_files(path, storage_options)
    if not isinstance(found, list):
        return _read_calibration(found)
    return np.array([_read_calibration(each) for each in found], np.float64).reshape(-1, 4, 4)


def _read_calibration(file: Location) -> NDArray[np.float64]:
    with naming(file):
        lines = [line.replace(":", " ").split() for line in text.read_lines(file)]
        return _matrix(lines, _RECTIFICATION, 3) @ _matrix(lines, _LIDAR_TO_CAMERA, 4)


def _matrix(lines: list[list[str]], keys: tuple[str, ...], width: int) -> NDArray[np.float64]:
    """The `(3, width)` matrix under one of `keys`, made homogeneous."""
    folded = [key.lower() for key in keys]
    numbers = [n for n, words in enumerate(lines, 1) if words and words[0].lower() in folded]
    if len(numbers) != 1:
        raise ValueError(f"a calibration file has one {keys[0]} line, got {len(numbers)}")
    values = _finite_numbers(lines[numbers[0] - 1][1:], numbers[0])
    if len(values) != 3 * width:
        raise ValueError(f"line {numbers[0]}: {keys[0]} has {3 * width} numbers, got {len(values)}")
    matrix = np.eye(4)
    matrix[:3, :width] = np.reshape(values, (3, width))
    return matrix


def _finite_numbers(words: list[str], line_number: int) -> list[float]:
    for word in words:
        if not text.is_number(word) or "," in word or not np.isfinite(float(word)):
            raise ValueError(
                f"line {line_number}: {text.excerpt(word)} is not a finite number with '.' as its "
                "decimal mark"
            )
    return [float(word) for word in words]

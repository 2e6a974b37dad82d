"""A batch as a folder with a file for each cloud."""

from __future__ import annotations

import re
import unicodedata
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from typing import BinaryIO

from raggedpc._cloud.cloud import RaggedPointCloud
from raggedpc._io.formats import WRITE_SUFFIXES
from raggedpc._io.storage import Location, PathLike, new_file, publish, require_writable

# A name without its extensions, if every system can store it and no folder would hide it.
_STEM = re.compile(r'([^.<>:"|?*\0-\x1f][^<>:"|?*\0-\x1f]{0,199}?)(\.copc|\.pcd)?\.\w+', re.I)


def folder_suffix(path: PathLike, target: Location, format: str | None) -> str | None:
    """The extension of the files if a folder is meant, or else None."""
    has_slash = isinstance(path, str) and path.endswith("/")
    is_file_name = target.suffix.lower() in WRITE_SUFFIXES
    if format is None:
        if has_slash and not is_file_name:
            raise ValueError('to write a file per cloud to a folder, pass a format, such as "laz"')
        return None
    if not isinstance(format, str):
        raise TypeError(f'format must be an extension, such as "laz", got {type(format).__name__}')
    suffix = "." + format.lower().removeprefix(".")
    if suffix not in WRITE_SUFFIXES:
        raise ValueError(f"format must be one of {', '.join(WRITE_SUFFIXES)}, got {format!r}")
    if is_file_name and not (has_slash or target.is_dir()):
        raise ValueError("format is for a folder; leave it out, or end the path with a slash")
    return suffix


def write_folder(
    folder: Location,
    suffix: str,
    pc: RaggedPointCloud,
    write_to: Callable[[BinaryIO, Location, RaggedPointCloud], None],
    *,
    overwrite: bool,
) -> None:
    """No file gets its name until all are written, as a late cloud may not fit the format."""
    targets = [folder / f"{stem}{suffix}" for stem in _stems(pc)]
    folder.mkdir(parents=True, exist_ok=True)
    for target in targets:
        require_writable(target, overwrite)
    partials = [folder / f".{uuid.uuid4().hex}.partial" for _ in targets]
    with ExitStack() as unfinished:
        for cloud, (partial, target) in enumerate(zip(partials, targets, strict=True)):
            with new_file(partial, target) as stream:
                write_to(stream, target, pc[cloud])
            unfinished.callback(partial.unlink, missing_ok=True)
        for partial, target in zip(partials, targets, strict=True):
            publish(partial, target, overwrite=overwrite)
        unfinished.pop_all()


def file_key(name: object) -> str:
    """On macOS and Windows, names with the same key are one file."""
    return unicodedata.normalize("NFC", str(name)).casefold()


def _stems(pc: RaggedPointCloud) -> list[str]:
    names = (re.split(r"[/\\]", str(entry.get("source", "")))[-1] for entry in pc.metadata)
    stems = [found[1] for found in map(_STEM.fullmatch, names) if found]
    if len(set(map(file_key, stems))) == len(pc):
        return stems
    return [str(cloud).zfill(len(str(len(pc) - 1))) for cloud in range(len(pc))]

"""Hiding the latency of an object store."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from raggedpc._io.storage.locations import Location
from raggedpc._io.storage.url import Url

Item = TypeVar("Item")
Result = TypeVar("Result")

_REQUESTS_AT_ONCE = 8


def map_overlapped(
    function: Callable[[Item], Result], items: Iterable[Item], touching: Iterable[Location]
) -> list[Result]:
    """`function` of each item: several at once if the files it is `touching` are in buckets.

    Other servers limit their connections, and local files gain nothing.
    """
    in_bucket = [file.bucket is not None for file in touching if isinstance(file, Url)]
    if not in_bucket or not all(in_bucket):
        return [function(item) for item in items]
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        return list(threads.map(function, items))

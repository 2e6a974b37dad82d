"""Where compiled kernels are kept, and when a kept one is today's code."""

import contextlib
import functools
import hashlib
import inspect
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock
import numba
from numba.core import caching

_BACKENDS = Path(__file__).parents[2]
_BACKEND_IMPORT = re.compile(r"^from raggedpc\._backends\.([\w.]+) import (\([^)]*\)|.*)", re.M)
# Whoever compiles one kernel for longer has been stopped.
_MOST_LOCKED_SECONDS = 120


class _FirstChoice(caching.InTreeCacheLocator):
    """Where the cache belongs, even if nothing can be written there, as in a container's image."""

    def get_cache_path(self) -> str:
        if not numba.config.CACHE_DIR:
            return str(super().get_cache_path())
        return os.path.join(numba.config.CACHE_DIR, self.get_suitable_cache_subpath(self._py_file))

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> "_FirstChoice":
        return cls(function, file)


class _Located(caching.CompileResultCacheImpl):
    _locator_classes = (*caching.CompileResultCacheImpl._locator_classes, _FirstChoice)


class Cache(caching.FunctionCache):
    """Numba's cache, keyed also by the files that a kernel takes helpers and constants from."""

    _impl_class = _Located

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Read at import: by the first call, an upgrade may have replaced the files.
        self._sources = _digest(Path(function.__code__.co_filename))
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self._cache_path, self._impl.filename_base, stamp)
        first = _FirstChoice(function, inspect.getfile(function)).get_cache_path()
        self._places = [self._cache_file]
        if first != self._cache_path:
            self._places.append(_CheckedFiles(first, self._impl.filename_base, stamp))

    def has(self, signature: Any, context: Any) -> bool:
        return self._data(signature, context) is not None

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """So that processes that start together compile a kernel once."""
        with contextlib.ExitStack() as held:
            with contextlib.suppress(OSError, NotImplementedError):  # Then each compiles.
                lock = filelock.FileLock(Path(self._cache_path, f"{self._impl.filename_base}.lock"))
                held.enter_context(lock.acquire(timeout=_MOST_LOCKED_SECONDS))
            yield

    def _data(self, signature: Any, context: Any) -> Any:
        key = self._index_key(signature, context.codegen())
        return next(filter(None, (place.load(key) for place in self._places)), None)

    def _load_overload(self, signature: Any, context: Any) -> Any:
        data = self._data(signature, context)
        return None if data is None else self._impl.rebuild(context, data)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # Numba's own key would let a checked run load unchecked code, and the other way round.
        mode = bool(numba.config.BOUNDSCHECK), int(numba.config.OPT)
        return super()._index_key(signature, codegen), self._sources, numba.__version__, mode

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk must not fail the call
            super().save_overload(signature, result)


class _CheckedFiles(caching.IndexDataCacheFile):
    """A file that is damaged, unreadable or of another kernel counts as missing.

    Numba numbers its files without a lock, and lists each before it writes it. After a race between
    processes or a failed write, a key can lead to old code, or to code for other types or CPUs.
    """

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (key, data))

    def load(self, key: Any) -> Any:
        with contextlib.suppress(Exception):  # a damaged pickle can raise anything
            saved_key, data = super().load(key) or (None, None)
            if saved_key == key:
                return data
        return None

    def _load_index(self) -> Any:
        with contextlib.suppress(Exception):
            return super()._load_index()
        return {}


@functools.cache
def _digest(source: Path) -> str:
    """Of a file, and of all that it imports from the back ends, however indirectly."""
    reached = [source]
    for path in reached:
        reached += [imported for imported in _read(path)[1] if imported not in reached]
    return hashlib.sha256("".join(_read(path)[0] for path in reached).encode()).hexdigest()


@functools.cache
def _read(source: Path) -> tuple[str, list[Path]]:
    """A file's text, and the files that it takes names from."""
    text = source.read_text(encoding="utf-8")
    imports = [
        _file_of(_BACKENDS.joinpath(*module.split(".")), name)
        for module, names in _BACKEND_IMPORT.findall(text)
        for name in re.findall(r"(\w+)(?: as \w+)?", names)
    ]
    return text, list(dict.fromkeys(imports))


def _file_of(module: Path, name: str) -> Path:
    """Where `from module import name` leads. Either of the two may be a package."""
    if not module.is_dir():
        return module.with_suffix(".py")
    members = [module / f"{name}.py", module / name / "__init__.py"]
    return next(filter(Path.is_file, members), module / "__init__.py")

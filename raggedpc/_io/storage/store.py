"""An fsspec file system, whose errors name a URL and never a credential."""

from __future__ import annotations

import errno
import os
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from raggedpc._io.storage.address import Address, without_secrets

Result = TypeVar("Result")

_ERROR_NUMBERS = {
    FileNotFoundError: errno.ENOENT,
    FileExistsError: errno.EEXIST,
    PermissionError: errno.EACCES,
    IsADirectoryError: errno.EISDIR,
    NotADirectoryError: errno.ENOTDIR,
}
_WEB_ERROR_NUMBERS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT}


class Store:
    """The file system of a URL and of all that is found below it. It pickles unconnected."""

    def __init__(self, address: Address, options: Mapping[str, Any]) -> None:
        self._address, self._options = address, dict(options)
        # A connection serves one thread. A forked child keeps its parent's, so as not to close it.
        self._connected: dict[tuple[int, int], Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self._address, self._options)

    def call(self, action: Callable[[Any], Result], subject: Address) -> Result:
        """What `action` makes of the file system."""
        try:
            return action(self._file_system())
        except MemoryError:
            raise
        except Exception as error:
            failure = self._restated(error, subject)
        raise failure  # Only here does it not carry the original along as its context.

    def _file_system(self) -> Any:
        import fsspec

        user = os.getpid(), threading.get_ident()
        if user not in self._connected:
            others = set(fsspec.available_protocols()) - self._address.protocols()
            options = {
                key: dict(value) if isinstance(value, dict) else value  # fsspec changes them.
                for key, value in self._options.items()
                if not (key in others and isinstance(value, Mapping))
            }
            self._connected[user] = fsspec.url_to_fs(self._address.chain(), **options)[0]
        file_system = self._connected[user]
        file_system.invalidate_cache()  # An old listing would hide what others have written.
        return file_system

    def _restated(self, error: BaseException, subject: Address) -> Exception:
        if subject.is_web and isinstance(error, FileNotFoundError):
            error = error.__cause__ or error  # fsspec calls any failure to reach a page that.
        text = getattr(error, "strerror", None) or str(error)
        reason = without_secrets(text, self._address, self._options)
        for kind in (ImportError, TypeError):
            if isinstance(error, kind):
                return kind(f"{subject}: {reason}")
        number = _error_number(error)
        if number == errno.EIO:
            reason = f"{type(error).__name__}: {reason}".removesuffix(": ")
        elif not reason or subject.path.rpartition("/")[2] in text:
            reason = os.strerror(number)
        return OSError(number, reason, str(subject))


def _error_number(error: BaseException) -> int:
    for kind, number in _ERROR_NUMBERS.items():
        if isinstance(error, kind):
            return number
    if getattr(error, "errno", None) == errno.ENOSPC:
        return errno.ENOSPC
    return _WEB_ERROR_NUMBERS.get(getattr(error, "status", 0), errno.EIO)

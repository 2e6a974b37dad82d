"""Errors that more than one layer raises."""

import importlib
from types import ModuleType

# What bad input, a bad file or a missing extra raises. Anything else is a bug.
USER_ERRORS = (ValueError, TypeError, OSError, ImportError, MemoryError)


class OutOfRangeError(IndexError, ValueError):
    """An index that names no row: an `IndexError` for sequences, a `ValueError` for arguments."""


def require(module_name: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise ImportError(
            f"this needs {module_name}, which could not be imported ({error}). "
            f'Install it with: pip install "raggedpc[{extra}]"'
        ) from error

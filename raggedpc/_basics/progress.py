"""A progress bar for whoever is watching."""

import sys
from typing import Any


def progress(total: int | None, label: str | None = None, *, unit: str = "file") -> Any:
    """A `tqdm` bar in a notebook, or on standard error if that is a terminal. Else it is silent."""
    from tqdm import tqdm

    in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
    where: dict[str, Any] = {"file": sys.stdout} if in_notebook else {"disable": None}
    return tqdm(desc=label, total=total, unit=unit, leave=False, dynamic_ncols=True, **where)

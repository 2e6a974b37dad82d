"""NumPy's strings of any length, which awkward and the file formats do not take."""

from collections.abc import Mapping

import numpy as np

from raggedpc._basics.devices import Array


def fixed_width(values: Array, name: str) -> Array:
    """`StringDType` as a Unicode dtype that holds the longest value. Other arrays are unchanged."""
    if values.dtype.kind != "T":
        return values
    try:
        width = np.strings.str_len(values).max(initial=1)
    except ValueError as error:
        raise ValueError(f"{name} has missing strings; replace them, as with ''") from error
    return values.astype(f"U{width}")


def fixed_widths(attributes: Mapping[str, Array]) -> dict[str, Array]:
    return {name: fixed_width(values, repr(name)) for name, values in attributes.items()}

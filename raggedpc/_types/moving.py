"""Moving batches, ragged arrays and results between devices."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from raggedpc._basics.devices import (
    CPU,
    Array,
    is_cuda,
    namespace,
    on_device,
    parse_device,
    to_device,
)
from raggedpc._basics.errors import require
from raggedpc._basics.frozen import FrozenDict
from raggedpc._basics.validation import as_flag
from raggedpc._types.display import Displayed


class Movable(Displayed):
    """An object whose fields are arrays, read-only mappings of them, its like, or the host's."""

    def to(self, device: Any, non_blocking: bool = False) -> Self:
        """The same on another device. Arrays are copied only if they are elsewhere.

        Parameters
        ----------
        device : "cpu", "cuda", "cuda:N" or torch.device
        non_blocking : bool
            Return before a copy to a GPU has ended. Work on CuPy's current stream, and that of
            `raggedpc.torch`, waits for it. Leave pinned arrays unchanged until then. A copy to the
            CPU has always ended.
        """
        device, non_blocking = parse_device(device), as_flag(non_blocking, "non_blocking")
        copies: dict[int, Array] = {}  # Fields often share their row splits.

        def move(array: Array) -> Array:
            moved = copies[id(array)] if id(array) in copies else to_device(array, device)
            if moved is not array:
                copies[id(array)] = moved
            return moved

        result = self._with_arrays(move)
        if copies and device != CPU and not non_blocking:
            with on_device(device):
                namespace(copies.popitem()[1]).cuda.get_current_stream().synchronize()
        return result

    def pin_memory(self) -> Self:
        """A copy in PyTorch's page-locked memory, from which a GPU can fetch it by itself.

        A DataLoader with `pin_memory=True` calls it. Nothing is copied if PyTorch has no GPU, or
        if the arrays are on one.
        """
        torch = require("torch", "torch")

        def pin(array: Array) -> Array:
            if is_cuda(array) or array.dtype.kind not in "biufc" or array.size == 0:
                return array
            memory = torch.empty(array.nbytes, dtype=torch.uint8, device=CPU, pin_memory=True)
            pinned = memory.numpy().view(array.dtype).reshape(array.shape)
            pinned[...] = array
            return pinned

        return self._with_arrays(pin) if torch.cuda.is_available() else self

    def _with_arrays(self, change: Callable[[Array], Array]) -> Self:
        def changed(field: Any) -> Any:
            if isinstance(field, Movable):
                return field._with_arrays(change)
            if isinstance(field, FrozenDict):
                return FrozenDict({name: changed(array) for name, array in field.items()})
            return change(field) if isinstance(field, np.ndarray) or is_cuda(field) else field

        result = object.__new__(type(self))
        vars(result).update({name: changed(field) for name, field in vars(self).items()})
        return result

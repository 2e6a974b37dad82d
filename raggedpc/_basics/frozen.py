"""A dict that refuses changes."""

from typing import Any, NoReturn


class FrozenDict(dict[str, Any]):
    """Unlike a mapping proxy, it pickles and goes to JSON. Copies of it are plain dicts."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            "this mapping is read-only. Make a new batch: pc.with_attributes(name=array), or "
            "RaggedPointCloud(..., metadata=...)."
        )

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

"""The allow-list of CuPy's array calls, with their waits for the device. NumPy does the work.

Calls into cuBLAS, cuSOLVER, cuRAND and cuSPARSE stay off it: the extras do not install those.
Where CuPy's parameters or results differ from NumPy's, tests/ptx has the real thing.
"""

import numpy as np

from .array import ndarray, require_operand, run

UFUNCS = """
    abs absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_count
    bitwise_not bitwise_or bitwise_xor cbrt ceil conj conjugate copysign cos cosh deg2rad degrees
    divide divmod equal exp exp2 expm1 fabs float_power floor floor_divide fmax fmin fmod frexp gcd
    greater greater_equal heaviside hypot invert isfinite isinf isnan lcm ldexp left_shift less
    less_equal log log10 log1p log2 logaddexp logaddexp2 logical_and logical_not logical_or
    logical_xor maximum minimum mod modf multiply negative nextafter not_equal positive power
    rad2deg radians reciprocal remainder right_shift rint sign signbit sin sinh sqrt square subtract
    tan tanh true_divide trunc
""".split()  # noqa: SIM905

ROUTINES = """
    all any max min amax amin nanmax nanmin ptp sum prod mean nansum nanmean std var argmax argmin
    median percentile quantile cumsum cumprod count_nonzero squeeze expand_dims flip sort argsort
    partition lexsort searchsorted nonzero flatnonzero argwhere ravel ndim shape size bincount
    unique isin repeat tile take take_along_axis put_along_axis compress copyto where clip round
    around nan_to_num isneginf isposinf isclose allclose array_equal shares_memory may_share_memory
    diff append concatenate concat stack column_stack hstack vstack dstack split array_split
    transpose swapaxes moveaxis roll pad broadcast_to broadcast_arrays atleast_1d atleast_2d
    meshgrid cross diag tril triu diagonal trace unravel_index ravel_multi_index
""".split()  # noqa: SIM905

# How often each call waits for the device, to learn the size of its result or to check its input.
_WAITS = {
    **dict.fromkeys(("nonzero", "flatnonzero", "argwhere", "compress", "nanmax", "nanmin"), 1),
    **dict.fromkeys(("bincount", "unique", "unravel_index", "ravel_multi_index"), 2),
}
_HOST_RESULTS = {"ndim", "shape", "size", "shares_memory", "may_share_memory"}
_WRITE_FIRST_ARGUMENT = {"copyto", "put_along_axis"}


class Ufunc:
    def __init__(self, name):
        self._numpy = getattr(np, name)
        self.__name__ = self._numpy.__name__
        self.nin, self.nout = self._numpy.nin, self._numpy.nout

    def __call__(self, *operands, out=None, dtype=None, casting="same_kind"):
        if len(operands) == self.nin + 1:
            *operands, out = operands
        for operand in operands:
            require_operand(operand, self.__name__)
        keywords = {} if out is None else {"out": out}
        return run(self._numpy, *operands, dtype=dtype, casting=casting, **keywords)

    def outer(self, a, b):
        return run(self._numpy.outer, a, b)

    def at(self, a, indices, b):
        require_operand(b, f"{self.__name__}.at")
        run(self._numpy.at, a, indices, b, writes=a)


class Routine:
    def __init__(self, name):
        self._numpy = getattr(np, name)
        self.__name__ = name

    def __call__(self, first, *others, **keywords):
        name, arguments = self.__name__, (first, *others)
        if name in _HOST_RESULTS:
            return self._numpy(*(getattr(each, "_values", each) for each in arguments), **keywords)
        arrays = first if isinstance(first, tuple | list) else [first]
        if not all(isinstance(each, ndarray) for each in arrays):
            raise TypeError(
                f"Unsupported type {type(first)} in {name}: move it to the device first"
            )
        if name in ("sort", "argsort"):  # CuPy's sorts are all stable.
            return run(
                self._numpy, first, others[0] if others else keywords.get("axis", -1), "stable"
            )
        if name in _WRITE_FIRST_ARGUMENT:
            run(self._numpy, *arguments, writes=first, **keywords)
            return None
        return run(self._numpy, *arguments, waits=_count_waits(name, others, keywords), **keywords)


def _count_waits(name, others, keywords):
    if name == "repeat":
        return int(isinstance(others[0] if others else keywords["repeats"], ndarray))
    if name == "where":
        return int(not others)
    return _WAITS.get(name, 0)

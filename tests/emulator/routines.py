"""The allow-list of CuPy's array calls, with its restrictions and its waits for the device.

Calls into cuBLAS, cuSOLVER, cuRAND and cuSPARSE stay off it: the extras do not install those.
"""

import numpy as np

from .array import SCALARS, ndarray, require_operand, run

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

# Names, then their parameters. Those after `*` are keywords, since CuPy and NumPy order them
# differently. `...` takes any number of arrays.
ROUTINES = {
    "all any max min amax amin nanmax nanmin ptp": "a axis out keepdims",
    "sum prod mean nansum nanmean": "a axis dtype out keepdims",
    "std var": "a axis dtype out ddof keepdims",
    "argmax argmin": "a axis * out keepdims",
    "median": "a axis * keepdims",
    "percentile quantile": "a q axis * method keepdims",
    "cumsum cumprod": "a axis dtype out",
    "count_nonzero squeeze expand_dims flip": "a axis",
    "sort argsort": "a axis kind",
    "partition": "a kth axis",
    "lexsort": "keys",
    "searchsorted": "a v side sorter",
    "nonzero flatnonzero argwhere ravel ndim shape": "a",
    "size": "a axis",
    "bincount": "x weights minlength",
    "unique": "ar return_index return_inverse return_counts",
    "isin": "element test_elements assume_unique invert",
    "repeat": "a repeats axis",
    "tile": "A reps",
    "take": "a indices axis out",
    "take_along_axis": "a indices axis",
    "put_along_axis": "arr indices values axis",
    "compress": "condition a axis",
    "copyto": "dst src casting where",
    "where": "condition x y",
    "clip": "a a_min a_max out",
    "round around": "a decimals out",
    "nan_to_num": "x * nan posinf neginf",
    "isneginf isposinf": "x",
    "isclose allclose": "a b rtol atol equal_nan",
    "array_equal": "a1 a2 equal_nan",
    "shares_memory may_share_memory": "a b",
    "diff": "a n axis prepend append",
    "append": "arr values axis",
    "concatenate concat stack": "tup axis out * dtype casting",
    "column_stack hstack vstack dstack": "tup",
    "split array_split": "ary indices_or_sections axis",
    "transpose": "a axes",
    "swapaxes": "a axis1 axis2",
    "moveaxis": "a source destination",
    "roll": "a shift axis",
    "pad": "array pad_width mode * constant_values",
    "broadcast_to": "array shape",
    "broadcast_arrays atleast_1d atleast_2d": "...",
    "meshgrid": "... * indexing",
    "cross": "a b * axis",
    "diag": "v k",
    "tril triu": "m k",
    "diagonal trace": "a offset axis1 axis2",
    "unravel_index": "indices dims",
    "ravel_multi_index": "multi_index dims",
}

# How often each call waits for the device, to learn the size of its result or to check its input.
_WAITS = {
    **dict.fromkeys(("nonzero", "flatnonzero", "argwhere", "compress", "nanmax", "nanmin"), 1),
    **dict.fromkeys(("bincount", "unique", "unravel_index", "ravel_multi_index"), 2),
}
_SEQUENCES = {"tup", "multi_index"}
# Parameters that CuPy reads on the host. All others are device arrays or scalars.
_HOST_PARAMETERS = {
    *("axis", "axes", "axis1", "axis2", "dtype", "kind", "side", "casting", "method", "mode"),
    *("shape", "dims", "reps", "source", "destination", "shift", "pad_width", "kth"),
    *("indices_or_sections", "minlength", "constant_values", "indexing", "ord", "UPLO"),
}
_HOST_OR_DEVICE_PARAMETERS = {"repeats", "indices", "q"}
_HOST_RESULTS = {"ndim", "shape", "size", "shares_memory", "may_share_memory"}
_WRITE_FIRST_ARGUMENT = {"copyto", "put_along_axis"}

# ufunc.at runs on atomics, so it has their types.
_AT_DTYPES = {
    "add": ("int32", "uint32", "int64", "uint64", "float16", "float32", "float64"),
    "subtract": ("int32", "uint32"),
    **dict.fromkeys(
        ("maximum", "minimum"), ("int32", "uint32", "int64", "uint64", "float32", "float64")
    ),
    **dict.fromkeys(
        ("bitwise_and", "bitwise_or", "bitwise_xor"), ("int32", "uint32", "int64", "uint64")
    ),
}


_FLOORED = ("floor_divide", "remainder", "divmod")


def _divide_floats_as_cupy(name, a, b, out):
    """CuPy floors the rounded quotient, so that 1.0 // 0.1 is 10. NumPy's exact one gives 9."""
    quotient = np.floor(np.divide(a, b))
    if name == "floor_divide":
        return np.positive(quotient, out=out)
    remainder = np.subtract(a, quotient * b, out=out)
    return remainder if name == "remainder" else (quotient, remainder)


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
            if type(operand) is int and not -(2**63) <= operand < 2**64:
                raise OverflowError("CuPy holds a Python int in 64 bits, even beside floats")
        keywords = {} if out is None else {"out": out}
        return run(self._compute, *operands, dtype=dtype, casting=casting, **keywords)

    def _compute(self, *operands, **keywords):
        if self.__name__ in _FLOORED and np.result_type(*operands).kind == "f":
            return _divide_floats_as_cupy(self.__name__, *operands, keywords.get("out"))
        return self._numpy(*operands, **keywords)

    def outer(self, a, b):
        return run(self._numpy.outer, a, b)

    def at(self, a, indices, b):
        if a.dtype.name not in _AT_DTYPES.get(self.__name__, ()):
            raise TypeError(f"cupy.{self.__name__}.at does not support {a.dtype}")
        require_operand(b, f"{self.__name__}.at")
        run(self._numpy.at, a, indices, b, writes=a)

    def reduce(self, array, axis=0, dtype=None, out=None, keepdims=False):
        self._require_sum_or_product("reduce")
        return run(self._numpy.reduce, array, axis, dtype, out=out, keepdims=keepdims)

    def accumulate(self, array, axis=0, dtype=None, out=None):
        self._require_sum_or_product("accumulate")
        return run(self._numpy.accumulate, array, axis, dtype, out=out)

    def _require_sum_or_product(self, method):
        if self.__name__ not in ("add", "multiply"):
            raise NotImplementedError(f"`cupy_{self.__name__}.{method}` is not supported yet")


class Routine:
    def __init__(self, function, name, parameters):
        self._numpy = function
        self.__name__ = name
        positional, _, keywords = parameters.partition("*")
        self.positional = positional.split()
        self.keywords = keywords.split()

    def __call__(self, *arguments, **keywords):
        name = self.__name__
        named = self._bind(arguments, keywords)
        for position, (parameter, value) in enumerate(named):
            self._check(parameter, value, is_first=position == 0)
        named = dict(named)
        _restrict(name, named)
        if name in _HOST_RESULTS:
            return self._numpy(*(getattr(each, "_values", each) for each in arguments), **keywords)
        if name in ("sort", "argsort"):  # CuPy's sorts are all stable.
            return run(self._numpy, named["a"], named.get("axis", -1), "stable")
        if name in _WRITE_FIRST_ARGUMENT:
            run(self._numpy, *arguments, writes=arguments[0], **keywords)
            return None
        waits = _count_waits(name, named)
        return run(self._numpy, *arguments, waits=waits, writes=named.get("out"), **keywords)

    def _bind(self, arguments, keywords):
        names = ["..."] * len(arguments) if self.positional == ["..."] else self.positional
        unknown = keywords.keys() - {*self.positional, *self.keywords}
        if unknown or len(arguments) > len(names):
            allowed = ", ".join(self.positional + self.keywords)
            raise TypeError(f"the stand-in's cupy.{self.__name__} takes only ({allowed})")
        return [*zip(names, arguments, strict=False), *keywords.items()]

    def _check(self, parameter, value, is_first):
        items = value if isinstance(value, (tuple, list)) else [value]
        if parameter in _SEQUENCES:
            allowed = all(isinstance(item, ndarray) for item in items)
        elif parameter in _HOST_PARAMETERS:
            allowed = not any(isinstance(item, ndarray) for item in items)
        elif is_first:
            allowed = isinstance(value, ndarray)
            allowed |= self.__name__ in _HOST_RESULTS
        else:
            allowed = isinstance(value, (ndarray, *SCALARS, type(None)))
            allowed |= parameter in _HOST_OR_DEVICE_PARAMETERS
        if not allowed:
            raise TypeError(f"Unsupported type {type(value)} for {parameter} of {self.__name__}")


def _restrict(name, named):
    """Raise where CuPy allows less than NumPy."""
    if named.get("kind") not in (None, "stable"):
        raise ValueError("kind can only be None or 'stable'")
    if name == "searchsorted" and not isinstance(named["v"], (ndarray, int, float)):
        raise NotImplementedError("Only python scalars or ndarrays are supported for v")
    if name == "lexsort" and named["keys"].ndim != 2:
        raise NotImplementedError("cupy.lexsort takes one 2-D array")
    if name == "array_equal" and not isinstance(named["a2"], ndarray):
        raise TypeError("cupy.array_equal takes two arrays")


def _count_waits(name, named):
    if name == "repeat":
        return int(isinstance(named["repeats"], ndarray))
    if name == "where":
        return int(len(named) == 1)
    return _WAITS.get(name, 0)


def build_routines():
    return {
        name: Routine(getattr(np, name), name, parameters)
        for names, parameters in ROUTINES.items()
        for name in names.split()
    }

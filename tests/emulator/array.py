"""The stand-in's array, and `run`, through which every array call reaches NumPy."""

import operator
import types

import numpy as np

from . import state, streams
from .memory import Memory, allocate, owner_of

SCALARS = (bool, int, float, complex, np.number, np.bool_)
DLPACK_CUDA = 2
_DTYPE_CHARACTERS = "?bhilqBHILQefdFD"

# Methods, operators and NumPy's dispatch find the allowed calls here, by name.
calls = {}


def device_dtype(dtype):
    dtype = np.dtype(dtype)
    if dtype.char not in _DTYPE_CHARACTERS or not dtype.isnative:
        raise ValueError(f"Unsupported dtype {dtype}")
    return dtype


def require_operand(value, call):
    if not isinstance(value, (ndarray, *SCALARS)):
        raise TypeError(f"Unsupported type {type(value)} in {call}: move it to the device first")


def wrap(values, memory):
    array = object.__new__(ndarray)
    array._values, array._memory = values, memory
    return array


def enqueue(arrays):
    """Check that the current device and stream may use `arrays`; return the mark of a write."""
    device = streams.current_device()
    for array in arrays:
        if array._memory.device != device:
            raise ValueError(
                f"The device where the array resides ({array._memory.device}) is different from "
                f"the current device ({device})"
            )
    return streams.get_current_stream().enqueue([array._memory for array in arrays])


def run(function, *arguments, waits=0, writes=None, **keywords):
    """Call a NumPy function on device arrays. Unless it returns a view, that is one launch."""
    operands = []
    writes = keywords.get("out") if writes is None else writes
    arguments = _unwrap(arguments, operands)
    keywords = {name: _unwrap(value, operands) for name, value in keywords.items()}
    with np.errstate(all="ignore"):
        result = function(*arguments, **keywords)
    many = isinstance(result, (tuple, list))
    results = [
        _adopt(each, operands) for each in (result if many else [result]) if each is not None
    ]
    written = [new for new in results if all(new._memory is not old._memory for old in operands)]
    if writes is not None:
        written.append(writes)
    if written:
        mark = enqueue(operands)
        for array in written:
            array._memory.last_write = mark
        state.emulator.record_array_call(max(array.size for array in operands + written))
    for _ in range(waits):
        streams.wait_on_host(streams.get_current_stream().clock)
    if many:
        return results if isinstance(result, list) else tuple(results)
    return writes if writes is not None else results[0]


def _unwrap(value, operands):
    if isinstance(value, ndarray):
        operands.append(value)
        return value._values
    if isinstance(value, (tuple, list)):
        items = [_unwrap(item, operands) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, np.ndarray):
        raise TypeError(f"Unsupported type {type(value)}: a host array among device operands")
    return value


def _adopt(result, operands):
    values = np.asarray(result)
    owner = owner_of(values)
    for operand in operands:
        if operand._values is values:
            return operand
        if operand._memory.owner is owner:
            return wrap(values, operand._memory)
    device_dtype(values.dtype)
    return wrap(values, Memory(owner, streams.current_device()))


def _prepare_key(key):
    """Return an index as a tuple that never gives a scalar, and the number of masks in it."""
    parts = [_prepare_slice(part) for part in (key if isinstance(key, tuple) else (key,))]
    masks = sum(isinstance(part, ndarray) and part.dtype == bool for part in parts)
    if masks > 1:
        raise IndexError("CuPy does not support an index with more than one boolean array")
    return (*parts, *(() if any(part is ... for part in parts) else (...,))), masks


def _prepare_slice(part):
    if not isinstance(part, slice):
        return part
    bounds = (part.start, part.stop, part.step)
    return slice(*(int(bound) if isinstance(bound, ndarray) else bound for bound in bounds))


def scatter(target, key, values):
    """Assign, refusing what a GPU leaves undefined: different values for one element."""
    if np.ndim(values) == 0 or not any(isinstance(part, (np.ndarray, list)) for part in key):
        target[key] = values
        return
    values = values.astype(target.dtype)
    target[key] = values
    stored = target[key]
    if not np.all((stored == values) | ((stored != stored) & (values != values))):
        raise ValueError("repeated indices get different values; on a GPU any of them may win")


class Capsule:
    """Stands for a DLPack capsule, which only the stand-in's `from_dlpack` can open."""

    def __init__(self, array):
        self.array = array


class ArrayInterface(dict):
    """A ``__cuda_array_interface__`` that leads back to its array."""

    array = None


class ndarray:
    """A device array: NumPy does the work, but nothing converts to or from it implicitly."""

    __slots__ = ("__weakref__", "_memory", "_values")
    __module__ = "cupy"
    __hash__ = None
    __array_priority__ = 100
    __class_getitem__ = classmethod(types.GenericAlias)

    def __init__(self, shape, dtype=float):
        shape = tuple(map(operator.index, shape if isinstance(shape, (tuple, list)) else [shape]))
        self._values, self._memory = allocate(shape, device_dtype(dtype), streams.current_device())

    shape = property(lambda self: self._values.shape)
    strides = property(lambda self: self._values.strides)
    dtype = property(lambda self: self._values.dtype)
    ndim = property(lambda self: self._values.ndim)
    size = property(lambda self: self._values.size)
    itemsize = property(lambda self: self._values.itemsize)
    nbytes = property(lambda self: self._values.nbytes)
    device = property(lambda self: streams.Device(self._memory.device))
    T = property(lambda self: self.transpose())
    mT = property(lambda self: self.swapaxes(-1, -2))

    @property
    def flags(self):
        return _Flags(self._values.flags)

    @property
    def data(self):
        # An allocation of no bytes is a null pointer.
        address = self._values.__array_interface__["data"][0] if self._memory.size else 0
        return types.SimpleNamespace(ptr=address, device_id=self._memory.device, mem=self._memory)

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key):
        key, masks = _prepare_key(key)
        return run(operator.getitem, self, key, waits=masks)

    def __setitem__(self, key, value):
        require_operand(value, "an assignment")
        key, masks = _prepare_key(key)
        run(scatter, self, key, value, waits=masks, writes=self)

    def astype(self, dtype, order="K", *, copy=True):
        return run(np.ndarray.astype, self, dtype, order, copy=copy)

    def view(self, dtype=None):
        return run(np.ndarray.view, self, self.dtype if dtype is None else dtype)

    def reshape(self, *shape, order="C"):
        return run(np.ndarray.reshape, self, *shape, order=order)

    def transpose(self, *axes):
        return run(np.ndarray.transpose, self, *axes)

    def flatten(self):
        return run(np.ndarray.flatten, self)

    def copy(self, order="C"):
        """Copy to the current device, from any."""
        if self._memory.device == streams.current_device():
            return run(np.ndarray.copy, self, order)
        with self.device:
            enqueue([self])
        return run(lambda: self._values.copy(order))

    def fill(self, value):
        self[...] = value

    def sort(self, axis=-1, kind=None):
        self[...] = calls["sort"](self, axis, kind)

    def clip(self, min=None, max=None, out=None):
        return calls["clip"](self, min, max, out)

    def set(self, arr):
        if not isinstance(arr, np.ndarray) or (arr.dtype, arr.shape) != (self.dtype, self.shape):
            raise TypeError("set takes a NumPy array of the same dtype and shape")
        with self.device:
            run(lambda values: np.copyto(values, arr), self, writes=self)

    def get(self, stream=None, order="C"):
        stream = stream or streams.get_current_stream()  # Of the current device, not the array's.
        if order == "C" and not self.flags.c_contiguous:
            with self.device, stream:  # CuPy copies in such a block, whose end undoes `use`.
                pass
        stream.enqueue([self._memory])
        streams.wait_on_host(stream.clock, self.nbytes)
        return self._values.copy(order)

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def tobytes(self):
        return self.get().tobytes()

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __repr__(self):
        return repr(self._values)

    def __str__(self):
        return str(self.get())

    def __format__(self, specification):
        return format(self.get(), specification)

    def __copy__(self):
        return self.copy()

    def __deepcopy__(self, memo):
        with self.device:
            return self.copy()

    def __reduce__(self):
        return calls["array"], (self.get(),)

    def __array__(self, dtype=None, copy=None):
        raise TypeError(
            "Implicit conversion to a NumPy array is not allowed. "
            "Please use `.get()` to construct a NumPy array explicitly."
        )

    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        foreign = [x for x in inputs if not isinstance(x, np.ndarray | ndarray)]
        if ufunc.__name__ not in calls or any(hasattr(x, "__array_ufunc__") for x in foreign):
            return NotImplemented
        if "out" in keywords:
            (keywords["out"],) = keywords["out"]
        # A NumPy scalar on the left of a comparison arrives as a 0-d array, and CuPy allows it.
        inputs = [x[()] if isinstance(x, np.ndarray) and x.ndim == 0 else x for x in inputs]
        return getattr(calls[ufunc.__name__], method)(*inputs, **keywords)

    def __array_function__(self, function, classes, arguments, keywords):
        if function.__module__ != "numpy" or function.__name__ not in calls:
            return NotImplemented
        return calls[function.__name__](*arguments, **keywords)

    def __dlpack_device__(self):
        return DLPACK_CUDA, self._memory.device

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("the emulator exports arrays to their own device only")
        if stream != -1:  # The consumer's stream waits for the producer's.
            producer = streams.get_current_stream()  # Of the current device, not the array's.
            streams.stream_with_handle(stream or 0).wait_event(producer.record())
        return Capsule(self)

    @property
    def __cuda_array_interface__(self):
        interface = ArrayInterface(
            shape=self.shape,
            typestr=self.dtype.str,
            data=(self.data.ptr, False),
            strides=None if self.flags.c_contiguous else self.strides,
            stream=streams.get_current_stream(self._memory.device).ptr or 1,
            version=3,
        )
        interface.array = self
        return interface


class _Flags:
    """CuPy's flags have no ``writeable``, and cannot be set."""

    __slots__ = ("c_contiguous", "f_contiguous")

    def __init__(self, flags):
        self.c_contiguous, self.f_contiguous = flags.c_contiguous, flags.f_contiguous

    def __getitem__(self, name):
        return getattr(self, name.lower())


_METHODS = """all any argmax argmin argsort compress cumprod cumsum diagonal max mean min
    nonzero prod ptp ravel repeat round searchsorted squeeze std sum swapaxes take trace var"""
_UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
_COMPARISONS = {
    "eq": "equal",
    "lt": "less",
    "le": "less_equal",
    "ne": "not_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
_ARITHMETIC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "pow": "power",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "divmod": "divmod",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "left_shift",
    "rshift": "right_shift",
}


def _method(name):
    return lambda self, *arguments, **keywords: calls[name](self, *arguments, **keywords)


def _operator(name, *, reflected=False, in_place=False):
    def apply(self, other):
        if not in_place and getattr(other, "__array_ufunc__", True) is None:
            return NotImplemented
        if not isinstance(other, np.ndarray | ndarray) and hasattr(other, "__array_ufunc__"):
            call = getattr(np, name)  # NumPy lets the other type take over.
        else:
            call = calls[name]
        operands = (other, self) if reflected else (self, other)
        return call(*operands, out=self) if in_place else call(*operands)

    return apply


def _add_methods():
    for name in _METHODS.split():
        setattr(ndarray, name, _method(name))
    for special, name in _UNARY.items():
        setattr(ndarray, f"__{special}__", _method(name))
    for special, name in (_COMPARISONS | _ARITHMETIC).items():
        setattr(ndarray, f"__{special}__", _operator(name))
    for special, name in _ARITHMETIC.items():
        setattr(ndarray, f"__r{special}__", _operator(name, reflected=True))
        if special != "divmod":
            setattr(ndarray, f"__i{special}__", _operator(name, in_place=True))


_add_methods()

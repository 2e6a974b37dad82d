"""Explicit vectors of `LANES` numbers for Numba kernels, on any CPU.

Vectors take `+ - *`, `abs` and comparisons, with a vector or a scalar on the right. Comparisons
give masks, which take `& | ~`. Float lanes round exactly as scalars do. Loads and stores check
bounds only with `NUMBA_BOUNDSCHECK=1`: the caller pads its arrays by `STORE_ROOM`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
STORE_ROOM = LANES
"""The spare entries that a list needs after its end, where a vector may be stored or loaded."""
_I32 = ir.IntType(32)
_I64 = ir.IntType(64)
_Typing = tuple[Any, Callable[..., Any]]


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, LANES))


_MASK = Vector(types.boolean)


@intrinsic
def load(_: Any, array: Any, index: Any) -> _Typing:
    """The lanes from `array[index]` on, along the last axis. `index` is an integer or a tuple."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_lane_pointer(context, builder, signature, args), align=1)

    return Vector(array.dtype)(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> _Typing:
    """Write all lanes from `array[index]` on, converted to the array's dtype."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = _convert(context, builder, args[2], vector, array.dtype)
        builder.store(lanes, _lane_pointer(context, builder, signature, args), align=1)

    return types.void(array, index, vector), generate


@intrinsic
def load_xyz(_: Any, points: Any, row: Any) -> _Typing:
    """The x, y and z of `LANES` rows of contiguous (N, 3) points."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(points)(context, builder, args[0])
        _check_bounds(context, builder, array, [args[1]], _I64(LANES))
        first = builder.gep(array.data, [builder.mul(args[1], _I64(3))])
        rows_type = ir.VectorType(first.type.pointee, 3 * LANES)
        rows = builder.load(builder.bitcast(first, rows_type.as_pointer()), align=1)
        axes = [_shuffle(builder, rows, rows, range(axis, 3 * LANES, 3)) for axis in range(3)]
        return context.make_tuple(builder, signature.return_type, axes)

    if points.layout != "C":
        raise TypeError(f"load_xyz needs contiguous points, got {points}")
    return types.UniTuple(Vector(points.dtype), 3)(points, types.int64), generate


@intrinsic
def store_lanes(_: Any, array: Any, index: Any, vector: Any, keep: Any) -> _Typing:
    """As `store`, but only the lanes named by the `bits` in `keep`. Slow on some CPUs."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = _convert(context, builder, args[2], vector, array.dtype)
        kept = builder.and_(args[3], _I64(2**LANES - 1))
        reach = builder.sub(_I64(64), builder.ctlz(kept, cgutils.false_bit))
        pointer = _lane_pointer(context, builder, signature, args, reach)
        mask_type = context.get_value_type(_MASK)
        mask = builder.bitcast(builder.trunc(args[3], ir.IntType(LANES)), mask_type)
        kind = "f" if isinstance(array.dtype, types.Float) else "i"
        name = f"llvm.masked.store.v{LANES}{kind}{array.dtype.bitwidth}.p0"
        function_type = ir.FunctionType(ir.VoidType(), [lanes.type, pointer.type, _I32, mask_type])
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        builder.call(function, [lanes, pointer, _I32(1), mask])

    return types.void(array, index, vector, types.int64), generate


@intrinsic
def lane_numbers(_: Any) -> _Typing:
    """0 to `LANES` - 1, as int32."""
    return Vector(types.int32)(), lambda *_: ir.VectorType(_I32, LANES)(list(range(LANES)))


@intrinsic
def splat(_: Any, scalar: Any) -> _Typing:
    """`scalar` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _convert(context, builder, args[0], scalar, scalar)

    return Vector(scalar)(scalar), generate


@intrinsic
def select(_: Any, mask: Any, chosen: Any, other: Any) -> _Typing:
    """`chosen` where `mask` is set, else `other`, which may be a scalar."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rest = _convert(context, builder, args[2], other, chosen.dtype)
        return builder.select(args[0], args[1], rest)

    return chosen(mask, chosen, other), generate


@intrinsic
def bits(_: Any, mask: Any) -> _Typing:
    """A mask as an integer, with lane 0 in the lowest bit."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(LANES)), _I64)

    return types.int64(mask), generate


@intrinsic
def first_lanes(_: Any, count: Any) -> _Typing:
    """The `bits` of the first `count` >= 0 lanes, or of all lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        used = builder.select(builder.icmp_signed("<", args[0], _I64(LANES)), args[0], _I64(LANES))
        return builder.sub(builder.shl(_I64(1), used), _I64(1))

    return types.int64(types.int64), generate


@intrinsic
def popcount(_: Any, word: Any) -> _Typing:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def trailing_zeros(_: Any, word: Any) -> _Typing:
    return types.int64(types.int64), lambda _, b, __, args: b.cttz(args[0], cgutils.false_bit)


@intrinsic
def leading_zeros(_: Any, word: Any) -> _Typing:
    return types.int64(types.uint64), lambda _, b, __, args: b.ctlz(args[0], cgutils.false_bit)


@intrinsic
def compress(_: Any, vector: Any, keep: Any) -> _Typing:
    """The lanes named by the `bits` in `keep`, moved to the front. The other lanes hold junk."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        orders = _compress_orders(context, builder)
        order = builder.load(builder.gep(orders, [_I64(0), args[1]]), align=4)
        features = context.codegen().magic_tuple()[2].split(",")
        if vector.dtype.bitwidth == 64 and "+avx512f" in features:
            return _permute_avx512(builder, args[0], order)
        if "+avx2" in features:
            return _permute_avx2(builder, args[0], order, vector.dtype.bitwidth)
        return _permute_portably(builder, args[0], order)

    return vector(vector, types.int64), generate


def _extreme(comparison: str) -> tuple[Any, Any]:
    def pick(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        return builder.select(_compare(builder, dtype, comparison, left, right), left, right)

    @intrinsic
    def of_two(_: Any, left: Any, right: Any) -> _Typing:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            if isinstance(left, Vector):
                other = _convert(context, builder, args[1], right, left.dtype)
                return pick(builder, left.dtype, args[0], other)
            return pick(builder, left, args[0], context.cast(builder, args[1], right, left))

        return left(left, right), generate

    @intrinsic
    def of_lanes(_: Any, vector: Any) -> _Typing:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            lanes = args[0]
            for step in (4, 2, 1):
                swapped = _shuffle(builder, lanes, lanes, [lane ^ step for lane in range(LANES)])
                lanes = pick(builder, vector.dtype, lanes, swapped)
            return builder.extract_element(lanes, _I32(0))

        return vector.dtype(vector), generate

    return of_two, of_lanes


# `minimum` and `maximum` take vectors or scalars, and give the type of their first argument.
minimum, lowest_lane = _extreme("<")
maximum, highest_lane = _extreme(">")


def _lane_pointer(context: Any, builder: Any, signature: Any, args: Any, reach: Any = None) -> Any:
    """`reach` is how many lanes are touched, if not all."""
    array_type, index_type = signature.args[:2]
    if isinstance(index_type, types.BaseTuple):
        parts = zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True)
        indices = [context.cast(builder, part, kind, types.intp) for part, kind in parts]
    else:
        indices = [context.cast(builder, args[1], index_type, types.intp)]
    array = context.make_array(array_type)(context, builder, args[0])
    _check_bounds(context, builder, array, indices, _I64(LANES) if reach is None else reach)
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    return builder.bitcast(pointer, context.get_value_type(Vector(array_type.dtype)).as_pointer())


def _check_bounds(context: Any, builder: Any, array: Any, indices: list[Any], reach: Any) -> None:
    """In the checked mode, raise `IndexError` unless `reach` entries from the last index exist."""
    if not context.enable_boundscheck:
        return
    sizes = cgutils.unpack_tuple(builder, array.shape)[: len(indices)]
    sizes[-1] = builder.add(builder.sub(sizes[-1], reach), _I64(1))
    for index, size in zip(indices, sizes, strict=True):
        cgutils.do_boundscheck(context, builder, index, size)


def _shuffle(builder: Any, left: Any, right: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(_I32, len(lanes))(list(lanes)))


def _convert(context: Any, builder: Any, value: Any, source: Any, dtype: Any) -> Any:
    """A scalar, or a vector of the same kind of number, as a vector of `dtype`."""
    wanted = context.get_value_type(Vector(dtype))
    if not isinstance(source, Vector):
        scalar = context.cast(builder, value, source, dtype)
        first = builder.insert_element(wanted(ir.Undefined), scalar, _I32(0))
        return _shuffle(builder, first, first, [0] * LANES)
    if source.dtype == dtype:
        return value
    wider = dtype.bitwidth > source.dtype.bitwidth
    if isinstance(dtype, types.Float):
        return (builder.fpext if wider else builder.fptrunc)(value, wanted)
    return (builder.sext if wider else builder.trunc)(value, wanted)


def _compare(builder: Any, dtype: Any, symbol: str, left: Any, right: Any) -> Any:
    if isinstance(dtype, types.Float):
        return builder.fcmp_ordered(symbol, left, right)  # false for NaN, even with "!="
    return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, left, right)


def _compress_orders(context: Any, builder: Any) -> Any:
    """A table with the lane order that packs each mask."""
    name = "raggedpc_compress_orders"
    if name not in builder.module.globals:
        order_type = ir.VectorType(_I32, LANES)
        orders = [
            order_type(sorted(range(LANES), key=lambda lane, keep=keep: not keep >> lane & 1))  # type: ignore[misc]
            for keep in range(1 << LANES)
        ]
        table = ir.ArrayType(order_type, len(orders))(orders)
        cgutils.global_constant(builder, name, table, linkage="linkonce_odr").align = 64
    return builder.module.globals[name]


def _permute_avx512(builder: Any, vector: Any, order: Any) -> Any:
    doubles = ir.VectorType(ir.DoubleType(), LANES)
    order = builder.zext(order, ir.VectorType(_I64, LANES))
    permute_type = ir.FunctionType(doubles, [doubles, order.type])
    name = "llvm.x86.avx512.permvar.df.512"
    permute = cgutils.get_or_insert_function(builder.module, permute_type, name)
    moved = builder.call(permute, [builder.bitcast(vector, doubles), order])
    return builder.bitcast(moved, vector.type)


def _permute_avx2(builder: Any, vector: Any, order: Any, bitwidth: int) -> Any:
    floats = ir.VectorType(ir.FloatType(), LANES)
    permute_type = ir.FunctionType(floats, [floats, order.type])
    permute = cgutils.get_or_insert_function(builder.module, permute_type, "llvm.x86.avx2.permps")
    if bitwidth == 32:
        moved = builder.call(permute, [builder.bitcast(vector, floats), order])
        return builder.bitcast(moved, vector.type)
    # AVX2 cannot permute 64-bit lanes by a variable, so move their low and high halves apart.
    words = builder.bitcast(vector, ir.VectorType(ir.FloatType(), 2 * LANES))
    low, high = (
        builder.call(permute, [_shuffle(builder, words, words, range(half, 2 * LANES, 2)), order])
        for half in (0, 1)
    )
    interleaved = [lane + half for lane in range(LANES) for half in (0, LANES)]
    return builder.bitcast(_shuffle(builder, low, high, interleaved), vector.type)


def _permute_portably(builder: Any, vector: Any, order: Any) -> Any:
    moved = vector
    for lane in map(_I32, range(LANES)):
        source = builder.extract_element(vector, builder.extract_element(order, lane))
        moved = builder.insert_element(moved, source, lane)
    return moved


def _define(function: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    """Let the operator `function` take a vector on its left."""

    @type_callable(function)
    def _typing(_: Any) -> Callable[..., Any]:
        def typer(left: Any, right: Any) -> Any:
            return (_MASK if gives_mask else left) if isinstance(left, Vector) else None

        return typer

    @lower_builtin(function, Vector, types.Any)
    def _lowering(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        dtype = signature.args[0].dtype
        right = _convert(context, builder, args[1], signature.args[1], dtype)
        return emit(builder, dtype, args[0], right)


def _define_arithmetic(instruction: str, *functions: Any) -> None:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        prefix = "f" if isinstance(dtype, types.Float) else ""
        return getattr(builder, prefix + instruction)(left, right)

    for function in functions:
        _define(function, emit)


def _define_comparison(symbol: str, function: Any) -> None:
    _define(function, lambda builder, dtype, *sides: _compare(builder, dtype, symbol, *sides), True)


_define_arithmetic("add", operator.add, operator.iadd)
_define_arithmetic("sub", operator.sub, operator.isub)
_define_arithmetic("mul", operator.mul, operator.imul)
_define_arithmetic("and_", operator.and_, operator.iand)
_define_arithmetic("or_", operator.or_, operator.ior)
_define_comparison("<", operator.lt)
_define_comparison("<=", operator.le)
_define_comparison(">", operator.gt)
_define_comparison(">=", operator.ge)
_define_comparison("==", operator.eq)
_define_comparison("!=", operator.ne)


@type_callable(abs)
@type_callable(operator.invert)
def _unary_typing(_: Any) -> Callable[..., Any]:
    return lambda vector: vector if isinstance(vector, Vector) else None


@lower_builtin(operator.invert, Vector)
def _invert(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.xor(args[0], args[0].type([-1] * LANES))


@lower_builtin(abs, Vector)
def _absolute(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    name = f"llvm.fabs.v{LANES}f{signature.args[0].dtype.bitwidth}"
    function_type = ir.FunctionType(args[0].type, [args[0].type])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)

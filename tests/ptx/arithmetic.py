"""The C++ statement for each PTX instruction that computes on registers."""

from .operands import bits, read, unsigned, width, write
from .parse import elements

# {0}, {1} and so on are the sources, and {T} is the instruction's type.
_INTEGER = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "div": "quotient({0}, {1})",
    "rem": "remainder({0}, {1})",
    "neg": "-{0}",
    "abs": "{0} < 0 ? -{0} : {0}",
    "min": "{0} < {1} ? {0} : {1}",
    "max": "{0} > {1} ? {0} : {1}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "{0} ^ {T}(~0ULL)",
    "popc": "__builtin_popcountll({0})",
    "clz": "8 * sizeof({T}) - 1 - highest_bit({0})",
    "brev": "reverse_bits({0})",
    "bfe": "extract_field({0}, {1}, {2})",
    "bfi": "insert_field({0}, {1}, {2}, {3})",
    "prmt": "permute_bytes({0}, {1}, {2})",
    "lop3": "truth_table({0}, {1}, {2}, {3})",
    "fns": "find_set_bit({0}, {1}, {2})",
}
# {f} ends the name of a float function. Approximations get the exact value.
_FLOAT = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "neg": "-{0}",
    "rcp": "1 / {0}",
    "min": "float_min({0}, {1})",
    "max": "-float_min(-{0}, -{1})",
    "abs": "__builtin_fabs{f}({0})",
    "fma": "__builtin_fma{f}({0}, {1}, {2})",
    "sqrt": "__builtin_sqrt{f}({0})",
    "rsqrt": "1 / __builtin_sqrt{f}({0})",
    "ex2": "__builtin_exp2{f}({0})",
    "lg2": "__builtin_log2{f}({0})",
    "sin": "__builtin_sin{f}({0})",
    "cos": "__builtin_cos{f}({0})",
    "copysign": "__builtin_copysign{f}({1}, {0})",
}
_COMPARISONS = {
    "eq": "{0} == {1}",
    "ne": "{0} < {1} || {0} > {1}",
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "gt": "{0} > {1}",
    "ge": "{0} >= {1}",
    "lo": "{0} < {1}",
    "ls": "{0} <= {1}",
    "hi": "{0} > {1}",
    "hs": "{0} >= {1}",
    # These also hold if either side is NaN.
    "equ": "!({0} < {1} || {0} > {1})",
    "neu": "{0} != {1}",
    "ltu": "!({0} >= {1})",
    "leu": "!({0} > {1})",
    "gtu": "!({0} <= {1})",
    "geu": "!({0} < {1})",
    "nan": "{0} != {0} || {1} != {1}",
    "num": "{0} == {0} && {1} == {1}",
}
_CLASSES = {"finite": "isfinite", "infinite": "isinf", "notanumber": "isnan", "normal": "isnormal"}
_TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_DIRECTIONS = {"rz": "TowardZero", "rm": "Down", "rp": "Up"}


def compute(instruction):
    opcode, kind = instruction.opcode, instruction.type
    if kind[0] == "f":
        sources = _sources(instruction)
        value = _FLOAT[opcode].format(*sources, f="f" if kind == "f32" else "")
        if instruction.has("NaN"):
            value = f'{_COMPARISONS["nan"].format(*sources)} ? __builtin_nan("") : {value}'
        return _write_float(instruction, kind, value)
    if opcode in ("mul", "mad", "madc", "addc", "subc") or instruction.has("cc"):
        return _long_arithmetic(instruction)
    value = _INTEGER[opcode].format(*_sources(instruction), T=kind)
    if instruction.has("relu"):
        value = f"({value}) < 0 ? 0 : ({value})"
    return write(instruction.operands[0], kind, value)


def _sources(instruction):
    flush = instruction.has("ftz")
    sources = [read(each, instruction.type, flush=flush) for each in instruction.operands[1:]]
    return [f"opaque({each})" for each in sources] if instruction.has(*_DIRECTIONS) else sources


def _write_float(instruction, kind, value):
    if direction := instruction.has(*_DIRECTIONS):
        value = f"ROUNDED({_DIRECTIONS[direction]}, {kind}({value}))"
    if instruction.has("sat"):
        value = f"float_min(-float_min<{kind}>(-({value}), -0.0), {kind}(1))"
    return write(instruction.operands[0], kind, value, flush=instruction.has("ftz"))


def _long_arithmetic(instruction):
    """Products, and sums that carry."""
    opcode, kind, target = instruction.opcode, instruction.type, instruction.operands[0]
    first, second, *rest = _sources(instruction)
    if opcode in ("mul", "mad", "madc"):
        double = f"{kind[0]}{2 * width(kind)}"
        if instruction.has("wide"):
            addend = read(instruction.operands[3], double) if rest else 0
            return write(target, double, f"{double}({first}) * {second} + {addend}")
        high = f"{double}({first}) * {second} >> {width(kind)}"
        first = f"{kind}({high})" if instruction.has("hi") else f"{kind}({first} * {second})"
        second = rest[0] if rest else "0"
    takes_carry, gives_carry = opcode.endswith("c"), instruction.has("cc")
    if not takes_carry and not gives_carry:
        return write(target, kind, f"{first} + {second}")
    terms = [f"u128({unsigned(kind)}({each}))" for each in (first, second)]
    total = (" - " if opcode.startswith("sub") else " + ").join(terms + ["carry"] * takes_carry)
    keep = f"carry = total >> {width(kind)} & 1;" if gives_carry else ""
    return f"{{ u128 total = {total}; {keep} {write(target, kind, 'total')} }}"


def _move(instruction):
    """Either side may be a vector, whose first element has the lowest bits."""
    targets, sources = map(elements, instruction.operands)
    if len(targets) == len(sources):
        kind = unsigned(instruction.type)
        return "".join(write(t, kind, bits(s)) for t, s in zip(targets, sources, strict=True))
    step = width(instruction.type) // max(len(targets), len(sources))
    if len(targets) > 1:
        parts = [(t, f"{bits(sources[0])} >> {step * at}") for at, t in enumerate(targets)]
        return "".join(write(target, f"u{step}", value) for target, value in parts)
    parts = [f"u64({read(each, f'u{step}')}) << {step * at}" for at, each in enumerate(sources)]
    return write(targets[0], unsigned(instruction.type), " | ".join(parts))


def _convert(instruction):
    to, source = instruction.types
    (value,) = _sources(instruction)
    if whole := instruction.has(*_TO_WHOLE):
        value = f"__builtin_{_TO_WHOLE[whole]}({value})"
    if to[0] == "f":
        return _write_float(instruction, to, value)
    if source[0] == "f":
        of_nan = f"1ULL << {width(to) - 1}" if 64 in (width(to), width(source)) else 0
        value = f"saturate<{to}>({value}, {of_nan})"
    elif instruction.has("sat"):
        value = f"saturate<{to}>({value}, 0)"
    return write(instruction.operands[0], to, value)


def _compare(instruction):
    holds = f"({_COMPARISONS[instruction.modifiers[0]].format(*_sources(instruction))})"
    outcomes = [holds, f"!{holds}"]
    if join := instruction.has("and", "or", "xor"):
        third = read(instruction.operands[3], "pred")
        outcomes = [_INTEGER[join].format(outcome, third) for outcome in outcomes]
    if instruction.opcode == "set":
        to = instruction.types[0]
        true = 1 if to[0] == "f" else -1
        return write(instruction.operands[0], to, f"({outcomes[0]}) ? {true} : 0")
    pairs = zip(instruction.operands[0].split("|"), outcomes, strict=False)
    return "".join(write(target, "pred", outcome) for target, outcome in pairs)


def _select(instruction):
    target, first, second, condition = instruction.operands
    value = f"{bits(condition)} ? {bits(first)} : {bits(second)}"
    return write(target, unsigned(instruction.type), value)


def _classify(instruction):
    test = _CLASSES[instruction.modifiers[0]]
    return write(instruction.operands[0], "pred", f"__builtin_{test}({_sources(instruction)[0]})")


def _shift(instruction):
    """Unlike in C++, a shift may be longer than the value."""
    kind, (target, value, distance) = instruction.type, instruction.operands
    value, distance = read(value, kind), read(distance, "u32")
    shifted = f"{value} {'<<' if instruction.opcode == 'shl' else '>>'} {distance}"
    beyond = f"{value} >> {width(kind) - 1}" if kind[0] == "s" else 0
    return write(target, kind, f"{distance} < {width(kind)} ? {shifted} : {beyond}")


def _funnel_shift(instruction):
    low, high, distance = _sources(instruction)
    both = f"(u64({high}) << 32 | {low})"
    distance = f"({distance} & 31)" if instruction.has("wrap") else f"at_most({distance}, 32)"
    value = f"{both} << {distance} >> 32" if instruction.has("l") else f"{both} >> {distance}"
    return write(instruction.operands[0], "u32", value)


def _find_highest_bit(instruction):
    (value,) = _sources(instruction)
    position = f"highest_bit({value} < 0 ? ~{value} : {value})"
    if instruction.has("shiftamt"):
        position = f"{position} < 0 ? -1 : {width(instruction.type) - 1} - {position}"
    return write(instruction.operands[0], "u32", position)


STATEMENTS = {
    **dict.fromkeys((*_INTEGER, *_FLOAT, "mad", "madc", "addc", "subc"), compute),
    "mov": _move,
    "cvt": _convert,
    "set": _compare,
    "setp": _compare,
    "selp": _select,
    "testp": _classify,
    "shl": _shift,
    "shr": _shift,
    "shf": _funnel_shift,
    "bfind": _find_highest_bit,
}

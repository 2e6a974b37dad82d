"""PTX operands as C++ expressions. A register is an unsigned integer, whatever its bits mean."""

import re

_SPECIAL = {
    "%tid.x": "threadIdx.x",
    "%ntid.x": "blockDim.x",
    "%ctaid.x": "blockIdx.x",
    "%nctaid.x": "gridDim.x",
    "%laneid": "lane()",
    "%lanemask_lt": "((1u << lane()) - 1)",
    "%lanemask_le": "((2u << lane()) - 1)",
    "%lanemask_gt": "(~1u << lane())",
    "%lanemask_ge": "(~0u << lane())",
    "WARP_SZ": "32",
    **{f"%{index}.{axis}": "0" for index in ("tid", "ctaid") for axis in "yz"},
    **{f"%{size}.{axis}": "1" for size in ("ntid", "nctaid") for axis in "yz"},
}
DISCARDED = "_"


def identifier(name):
    return "_" + re.sub(r"[%$]", "_", name)


def width(kind):
    return 1 if kind == "pred" else int(kind[1:])


def unsigned(kind):
    """The type of a register that holds `kind`."""
    return kind if kind == "pred" else f"u{width(kind)}"


def bits(operand):
    """The bits of a register or a literal, or the address of a variable."""
    if operand in _SPECIAL:
        return _SPECIAL[operand]
    if operand[0] == "!":
        return f"!{bits(operand[1:])}"
    if re.match("0[fFdD]", operand):
        return f"0x{operand[2:]}ULL"
    if re.match(r"-?\d", operand):
        return f"({operand.rstrip('U')}ULL)"
    base, plus, offset = operand.partition("+")
    if plus:
        return f"({bits(base.strip())} + {bits(offset.strip())})"
    return identifier(operand) if operand[0] == "%" else f"u64({identifier(operand)})"


def read(operand, kind, *, flush=False):
    if kind[0] != "f":
        return f"{kind}({bits(operand)})"
    stored = f"{unsigned(kind)}({bits(operand)})"
    return f"BIT_CAST({kind}, {_flushed(stored, kind, flush)})"


def write(operand, kind, value, *, flush=False):
    """A statement that stores `value`. A wider register gets it extended as `kind` says."""
    if operand == DISCARDED:
        return ""
    value = f"{kind}({value})"
    if kind[0] == "f":
        value = _flushed(f"BIT_CAST({unsigned(kind)}, {value})", kind, flush)
    return f"{identifier(operand)} = {value};"


def _flushed(stored, kind, flush):
    return f"flush_denormal({stored})" if flush and kind == "f32" else stored

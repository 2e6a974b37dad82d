"""Turns one PTX kernel into C++, a statement for each instruction. cpp/ptx.h has what it calls."""

import re

from . import arithmetic
from .operands import bits, identifier, read, unsigned, width, write
from .parse import Instruction, Label, Registers, Variable, elements, names_in

# What costs nothing in machine code is not counted as an instruction.
_FREE = ("mov", "cvta", "ld.param", "cvt.u64.u32", "cvt.u32.u64", "ret")
_COMBINED = {
    "add": "old + given",
    "min": "old < given ? old : given",
    "max": "old > given ? old : given",
    "and": "old & given",
    "or": "old | given",
    "xor": "old ^ given",
    "inc": "old >= given ? 0 : old + 1",
    "dec": "old == 0 || old > given ? given : old - 1",
    "exch": "given",
    "cas": "old == given ? {} : old",
}
_SHARED_ALIGNMENT = 16


class Translation:
    """A kernel's C++ `source`, the size of its shared memory, and the `sites` that it reports.

    A site is the source lines of an access or a barrier. Site 0 has none and is not watched for
    races, which is so for all of CuPy's own kernels.
    """

    def __init__(self, module, entry):
        self._module = module
        self._site_numbers = {(): 0}
        self._num_barriers = 0
        self.shared_bytes = 0
        functions = self._called_from(entry)
        used = names_in(" ".join(function.text for function in functions))
        variables = [each for name, each in module.variables.items() if name in used]
        arguments = (f"arguments[{at}]" for at in range(len(functions[0].parameters)))
        parts = [
            *map(self._declare, variables),
            *(f"{_signature(function)};" for function in functions),
            *map(self._define, functions),
            f"EXPORT_KERNEL({identifier(entry)}({', '.join(arguments)}))",
        ]
        self.source = "\n".join([f"#define FIXED_SHARED_BYTES {self.shared_bytes}", *parts])
        self.sites = list(self._site_numbers)

    def _called_from(self, entry):
        names = [entry]
        for name in names:
            mentioned = names_in(self._module.functions[name].text)
            names += sorted(mentioned & self._module.functions.keys() - set(names))
        return [self._module.functions[name] for name in names]

    def _declare(self, variable):
        name = identifier(variable.name)
        if variable.space == "shared":  # Its address counts from the start of shared memory.
            offset = self.shared_bytes if variable.count else "FIXED_SHARED_BYTES"
            size = variable.count * variable.bits // 8
            self.shared_bytes += size + -size % _SHARED_ALIGNMENT
            return f"static constexpr u32 {name} = {offset};"
        array = f"u{variable.bits} {name}[{variable.count}]"
        if variable.space in ("param", "local"):
            return f"alignas(16) {array};"
        values = re.sub(r"\b0[fFdD]", "0x", variable.values)
        return f"alignas(16) static {array} = {{{values}}};"

    def _define(self, function):
        lines = [f"{_signature(function)} {{", "u64 executed = 0, carry;"]
        for statement in self._module.statements(function):
            match statement:
                case Instruction():
                    lines.append(self._execute(statement))
                case Registers(kind, [_, *_] as names):
                    lines.append(f"{unsigned(kind)} {', '.join(map(identifier, names))};")
                case Variable():
                    lines.append(self._declare(statement))
                case Label(name):
                    lines.append(f"{identifier(name)}:;")
                case "{" | "}":
                    lines.append(statement)
        return "\n".join([*lines, "return executed; }"])

    def _execute(self, instruction):
        try:
            if method := getattr(self, f"_run_{instruction.opcode}", None):
                code = method(instruction)
            else:
                code = arithmetic.STATEMENTS[instruction.opcode](instruction)
        except (LookupError, ValueError) as error:
            raise NotImplementedError(f"tests/ptx cannot translate {instruction}") from error
        if not instruction.name.startswith(_FREE):
            code = f"++executed; {code}"
        return f"if ({bits(instruction.guard)}) {{ {code} }}" if instruction.guard else code

    def _site(self, instruction):
        return self._site_numbers.setdefault(instruction.lines, len(self._site_numbers))

    # Memory.

    def _pointer(self, instruction, operand, access, size, values="nullptr"):
        """The host's address for `operand`, once the access has been checked."""
        address = bits(operand.strip("[] "))
        if instruction.has("param"):
            return address
        if instruction.has("shared"):
            address = f"in_shared({address}, {size})"
        if instruction.has("volatile", "relaxed", "acquire", "release"):
            access = {"Read": "AtomicRead", "Write": "AtomicWrite"}.get(access, access)
        site = 0 if instruction.has("local", "const") else self._site(instruction)
        return f"touch({address}, {size}, Access::{access}, {site}, {values})"

    def _run_ld(self, instruction):
        targets = elements(instruction.operands[0])
        kind = instruction.type if instruction.type[0] == "s" else unsigned(instruction.type)
        size = len(targets) * width(kind) // 8
        pointer = self._pointer(instruction, instruction.operands[1], "Read", size)
        loads = "".join(write(each, kind, f"from[{at}]") for at, each in enumerate(targets))
        return f"{{ {kind}* from = ({kind}*){pointer}; {loads} }}"

    _run_ldu = _run_ld

    def _run_st(self, instruction):
        kind = unsigned(instruction.type)
        values = [read(each, kind) for each in elements(instruction.operands[1])]
        size = len(values) * width(kind) // 8
        pointer = self._pointer(instruction, instruction.operands[0], "Write", size, "values")
        store = f"__builtin_memcpy((void*){pointer}, values, {size});"
        return f"{{ {kind} values[] = {{{', '.join(values)}}}; {store} }}"

    def _run_atom(self, instruction):
        kind = instruction.type
        target, address, *sources = ["_"] * (instruction.opcode == "red") + instruction.operands
        given, *others = (read(each, kind) for each in sources)
        pointer = self._pointer(instruction, address, "AtomicWrite", width(kind) // 8)
        new = _COMBINED[instruction.has(*_COMBINED)].format(*others)
        return (
            f"{{ {kind}* at = ({kind}*){pointer}; {kind} old = *at, given = {given}; "
            f"*at = {new}; {write(target, kind, 'old')} }}"
        )

    _run_red = _run_atom

    def _run_cvta(self, instruction):
        target, address = instruction.operands
        base = "u64(shared_memory)" if instruction.has("shared") else 0
        sign = "-" if instruction.has("to") else "+"
        return write(target, instruction.type, f"{bits(address)} {sign} {base}")

    def _run_fence(self, instruction):
        return "" if instruction.has("cta") else "fence();"

    _run_membar = _run_fence

    def _run_prefetch(self, _):
        return ""

    # Control.

    def _run_bra(self, instruction):
        return f"goto {identifier(instruction.operands[0])};"

    def _run_brx(self, instruction):
        index, labels = instruction.operands
        cases = (f"case {at}: goto {identifier(to)};" for at, to in enumerate(elements(labels)))
        return f"switch ({bits(index)}) {{ {' '.join(cases)} }}"

    def _run_call(self, instruction):
        (name,) = (each for each in instruction.operands if each[0] != "(")
        if name == "__assertfail":
            return 'fail("an assertion failed");'
        lists = [elements(each) for each in instruction.operands if each != name]
        arguments = ", ".join(identifier(each) for names in lists for each in names)
        return f"executed += {identifier(self._module.functions[name].name)}({arguments});"

    def _run_ret(self, _):
        return "return executed;"

    def _run_trap(self, _):
        return 'fail("the kernel called __trap");'

    # Threads that work together.

    def _run_bar(self, instruction):
        operands, site = instruction.operands, self._site(instruction)
        if instruction.has("warp"):
            return f"sync_warp({bits(operands[0])}, {site});"
        self._num_barriers += 1
        if not instruction.has("red"):
            return f"sync_block({self._num_barriers}, {site});"
        votes = f"count_in_block({self._num_barriers}, {bits(operands[-1])})"
        outcome = f"{votes} == blockDim.x" if instruction.has("and") else votes
        return write(operands[0], instruction.type, outcome)

    _run_barrier = _run_bar

    def _run_shfl(self, instruction):
        mode = instruction.has("up", "down", "bfly", "idx")
        sources = ", ".join(map(bits, instruction.operands[1:]))
        return _write_pair(instruction, f"shuffle(Shuffle::{mode}, {sources})")

    def _run_vote(self, instruction):
        target, vote, mask = instruction.operands
        if instruction.has("all"):
            return write(target, "pred", f"!ballot({bits(mask)}, !{bits(vote)})")
        if not instruction.has("any", "ballot"):
            raise ValueError("an unknown vote")
        return write(target, instruction.type, f"ballot({bits(mask)}, {bits(vote)})")

    def _run_match(self, instruction):
        _, value, mask = instruction.operands
        call = f"match_{instruction.has('any', 'all')}"
        return _write_pair(instruction, f"{call}({bits(mask)}, {read(value, instruction.type)})")

    def _run_redux(self, instruction):
        kind, (target, value, mask) = instruction.type, instruction.operands
        combine = (
            f"[]({kind} old, {kind} given) {{ return {_COMBINED[instruction.modifiers[1]]}; }}"
        )
        return write(target, kind, f"reduce({bits(mask)}, {read(value, kind)}, {combine})")

    def _run_activemask(self, instruction):
        """CUDA promises no convergence, so a lane may always find itself alone."""
        return write(instruction.operands[0], "u32", "1u << lane()")


def _signature(function):
    """A function returns how many instructions it ran. Its results are parameters too."""
    parameters = ", ".join(f"void* {identifier(each.name)}" for each in function.parameters)
    return f"static u64 {identifier(function.name)}({parameters})"


def _write_pair(instruction, call):
    """Store a `Flagged` in a target such as ``%r1|%p1``, whose second half is optional."""
    value, _, flag = instruction.operands[0].partition("|")
    stores = write(value, "u32", "got.value") + write(flag or "_", "pred", "got.flag")
    return f"{{ Flagged got = {call}; {stores} }}"

"""An optimisation that moves a function's vector constants into one table.

LLVM would build each constant with two instructions, and then spill it. Reading an entry of a table costs no
instruction of its own, and gives the same bits. For four lanes an entry is a whole vector. For eight it is one number,
since an AVX-512 instruction can spread that over the lanes as it reads it.
"""

import re
import zlib

ARITHMETIC = re.compile(r"  %\S+ = (fadd|fsub|fmul|fdiv|fcmp|select) [^\[{]*")
FIRST_LABEL = re.compile(r"^define .*\{\n(\S+:.*\n)?", re.MULTILINE)


def with_table_of_constants(module: str, width: int) -> str:
    """Return an optimised LLVM module, in text form, rewritten to read its vector constants from a table."""
    label = f"constants.{zlib.crc32(module.encode()):x}"  # one entry point may take in another, with its table
    numbers = width if width == 4 else 1
    entry, spread = f"<{numbers} x double>", ", ".join(["i32 0"] * width)
    places: dict[str, int] = {}
    lines: list[str] = []

    def loaded(constant: re.Match[str]) -> str:
        name, place = f"%{label}.{len(lines)}", places.setdefault(constant[0], len(places))
        lines.append(f"  {name}.place = getelementptr inbounds {entry}, ptr %{label}, i64 {place}")
        lines.append(f"  {name} = load {entry}, ptr {name}.place, !invariant.load !{{}}")
        if numbers == width:
            return name
        lines.append(f"  {name}.spread = shufflevector {entry} {name}, {entry} poison, <{width} x i32> <{spread}>")
        return f"{name}.spread"

    for line in module.splitlines():
        is_arithmetic = ARITHMETIC.fullmatch(line) and f"<{width} x double>" in line
        lines.append(re.sub(r"splat \(double [^)]+\)", loaded, line) if is_arithmetic else line)
    if not places:
        return module
    entries = ", ".join(f"{entry} {constant}" for constant in places)
    lines.append(f"@{label} = internal constant [{len(places)} x {entry}] [{entries}], align 64")
    # The empty assembly hides the table, or LLVM would put the constants back. Knowing its size, LLVM reads an entry
    # again where it would have spilled it.
    known = f"dereferenceable({8 * numbers * len(places)}) align {8 * numbers}"
    table = f'  %{label} = call {known} ptr asm "", "=r,0"(ptr @{label})\n'
    return FIRST_LABEL.sub(lambda start: start[0] + table, "\n".join(lines))

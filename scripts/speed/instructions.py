"""Count the process model's machine instructions for four lanes and for eight, on any x86-64 machine.

The code is compiled and not run, so the machine need not have AVX-512. The counts include about 150 instructions of
further Newton steps, which run only in a runaway. Usage: instructions.py
"""

import os
import re
import subprocess
import sys
import tempfile

CPUS = {"znver3": "+avx2,+bmi,+bmi2", "znver5": "+avx2,+bmi,+bmi2,+avx512f,+avx512dq,+avx512vl,+avx512bw"}
PRINT_ASSEMBLY = """
from tegva.plant.model import evaluate
from tegva.world.engine import model_address
model_address(None)
print(evaluate.inspect_asm(evaluate.signatures[0]).split(".Lfunc_end0")[0])
"""


def main() -> None:
    for cpu, features in CPUS.items():
        with tempfile.TemporaryDirectory() as cache:  # numba cannot show the assembly of cached code.
            variables = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "TEGVA_CACHE": cache}
            assembly = subprocess.check_output([sys.executable, "-c", PRINT_ASSEMBLY], env=variables, text=True)
        instructions = re.findall(r"^\t([a-z].*)", assembly, re.MULTILINE)
        accesses = [each for each in instructions if "(" in each and not each.startswith("lea")]
        stores = sum(each.endswith(")") for each in accesses)  # The destination is the last operand.
        multiplications = sum(each.startswith("vmulpd") for each in instructions)
        print(
            f"{cpu}: {len(instructions):,} instructions, with {multiplications} multiplications, "
            f"{len(accesses) - stores:,} loads and {stores} stores"
        )


if __name__ == "__main__":
    main()

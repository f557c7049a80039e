"""Compile every kernel for the targets that a test machine may be unable to run. Warnings are errors."""

import ast
import os
import subprocess
from pathlib import Path

FLAGS = "-c -O1 -std=c11 -Wall -Werror -fno-strict-aliasing"
TARGETS = [
    ("baseline", 16, "aarch64-linux-gnu-gcc"),
    ("baseline", 16, "clang --target=aarch64-linux-gnu"),
    ("avx512", 64, "clang -march=x86-64-v4"),
    # A universal build on macOS compiles the wide paths for Arm too, and never runs them.
    ("avx512", 64, "clang --target=aarch64-linux-gnu -fsyntax-only"),
]

assignments = (node for node in ast.parse(Path("setup.py").read_text()).body if isinstance(node, ast.Assign))
precisions = next(
    ast.literal_eval(node.value) for node in assignments if ast.unparse(node.targets) == "PRECISIONS"
)

for path, vector_bytes, compiler in TARGETS:
    for family, widths in precisions.items():
        for bits in widths:
            macros = f"-DISW_PATH={path} -DISW_VECTOR_BYTES={vector_bytes} -DISW_REAL_BITS={bits}"
            source = f"src/isw/_core/kernels/{family}.c"
            subprocess.run([*f"{compiler} {FLAGS} {macros}".split(), source, "-o", os.devnull], check=True)
    print(f"{compiler}: every kernel compiles")

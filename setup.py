"""Build the extensions: each kernel family is compiled once per vector path and precision.

Environment switches, all for testing: ISW_BOUNDS_CHECK=1 turns Cython's bounds checks on; ISW_SANITIZE=1 adds
AddressSanitizer and UBSan to those; and ISW_EMULATE_AVX512=1 builds the 64-byte path from AVX2 instructions,
for machines without AVX-512.
"""

import os
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CORE = Path("src/isw/_core")
KERNELS = CORE / "kernels"
# `name.pyx` wraps `kernels/name.c`, which is compiled for these widths of `real`.
PRECISIONS = {
    "alignment": (64,),
    "alms": (),
    "cpu": (),
    "discs": (64,),
    "legendre": (64,),
    "masked": (32, 64),
    "metropolis": (64,),
    "pixels": (32, 64),
    "points": (64,),
    "sht": (64,),
    "signs": (32,),
    "threshold": (32, 64),
}

EMULATE = os.environ.get("ISW_EMULATE_AVX512") == "1"
SANITIZE = os.environ.get("ISW_SANITIZE") == "1"
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g1"] if SANITIZE else []
AVX2 = ["-mavx2", "-mfma"]
AVX512 = [*AVX2, "-Wno-psabi"] if EMULATE else [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"]
# A free-threaded Python has no stable ABI, so its extensions serve that one version.
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")
ABI_MACROS = [("Py_LIMITED_API", "0x030B0000")] if STABLE_ABI else []
KERNEL_FLAGS = [
    "-O1" if SANITIZE else "-O3",
    "-g0",
    "-std=c11",
    "-ffp-contract=fast",
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-Wall",
    *SANITIZERS,
]


class BuildKernels(build_ext):
    def vector_paths(self):
        """The bytes in a vector and the flags, for each path that paths.h wants on the compiler's targets."""
        (probe,) = self.compiler.compile(
            [str(KERNELS / "paths.c")], output_dir=self.build_temp, extra_postargs=["-fno-lto"]
        )
        answers = Path(probe).read_bytes()
        paths = {"baseline": (16, [])}
        if b"wide paths: 1" in answers:
            # A universal build on macOS compiles for Arm in the same command.
            only = ["-Xarch_x86_64"] if b"wide paths: 0" in answers else []
            for name, vector_bytes, flags in [("avx2", 32, AVX2), ("avx512", 64, AVX512)]:
                paths[name] = vector_bytes, [word for flag in flags for word in (*only, flag)]
        return paths

    def build_extensions(self):
        self.paths = self.vector_paths()
        super().build_extensions()

    def compile_kernel(self, family, path, bits):
        vector_bytes, flags = self.paths[path]
        macros = {"ISW_PATH": path, "ISW_VECTOR_BYTES": str(vector_bytes), "ISW_REAL_BITS": str(bits)}
        return self.compiler.compile(
            [str(KERNELS / f"{family}.c")],
            output_dir=f"{self.build_temp}/{path}{bits}",
            macros=list(macros.items()),
            extra_postargs=KERNEL_FLAGS + flags,
        )[0]

    def build_extension(self, extension):
        family = extension.name.rpartition(".")[2]
        variants = [(family, path, bits) for path in self.paths for bits in PRECISIONS[family]]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            extension.extra_objects = list(pool.map(lambda variant: self.compile_kernel(*variant), variants))
        super().build_extension(extension)


extensions = [
    Extension(
        f"isw._core.{family}",
        [str(CORE / f"{family}.pyx")],
        depends=sorted(map(str, KERNELS.iterdir())),
        include_dirs=[str(KERNELS)],
        define_macros=[*ABI_MACROS, ("ISW_EMULATE_AVX512", str(int(EMULATE)))],
        extra_compile_args=["-O0" if SANITIZE else "-O2", "-g0", *SANITIZERS],
        py_limited_api=STABLE_ABI,
    )
    for family in PRECISIONS
]
directives = {
    "language_level": 3,
    "boundscheck": SANITIZE or os.environ.get("ISW_BOUNDS_CHECK") == "1",
    "wraparound": False,
    "cdivision": True,
}
setup(
    ext_modules=cythonize(extensions, build_dir="build/cython", compiler_directives=directives),
    cmdclass={"build_ext": BuildKernels},
    options={
        "build_ext": {"parallel": os.cpu_count()},
        "bdist_wheel": {"py_limited_api": STABLE_ABI and "cp311"},
    },
)

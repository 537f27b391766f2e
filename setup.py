"""Build the compiled kernels; where that fails, install the Python backend alone.

CAUTIOUS_REQUIRE_NATIVE=1 makes a failed compile fatal, as a wheel build needs.
CAUTIOUS_BOUNDS_CHECK=1 restores Cython's bounds checks, and optimises less.
"""

import os
import re
import shutil
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.errors import CCompilerError, ExecError, PlatformError

PACKAGE = "cautious.kernels._native"
SHARED = f"{PACKAGE}._cython"  # Cython's memoryview support, built once for all modules
LIBRARY = f"{PACKAGE}.libcautious"  # the C interface as a shared library, and no Python module
#: One wheel serves every Python from 3.11, but free-threaded builds have no stable ABI.
ABI3 = not sysconfig.get_config_var("Py_GIL_DISABLED")
BOUNDS_CHECKED = os.environ.get("CAUTIOUS_BOUNDS_CHECK") == "1"


def files(folder: str, pattern: str) -> list[str]:
    """Return the paths in a folder that match a pattern, in a fixed order."""
    return sorted(path.as_posix() for path in Path(folder).glob(pattern))


def extension(name: str, sources: list[str]) -> Extension:
    """Return a module that can include csrc/, and is rebuilt when anything there changes."""
    return Extension(
        name,
        sources,
        include_dirs=["csrc"],
        depends=files("csrc", "**/*.*"),
        define_macros=[("Py_LIMITED_API", "0x030B0000")] if ABI3 else [],
        py_limited_api=ABI3,
    )


class BuildKernels(build_ext):
    """Compile csrc/ once, file by file, as a static library of which each module links its part."""

    def run(self) -> None:
        try:
            super().run()
        except (CCompilerError, ExecError, PlatformError, OSError) as error:
            if os.environ.get("CAUTIOUS_REQUIRE_NATIVE") == "1":
                raise
            self.warn(f"the kernels did not compile, so the Python backend will run: {error}")
            for module in self.extensions:
                Path(self.get_ext_fullpath(module.name)).unlink(missing_ok=True)
            self.extensions = []

    def build_extensions(self) -> None:
        if self.compiler.compiler_type == "msvc":
            flags = ["/std:c11"]
            libraries = []
        else:
            # Implicit fused multiply-adds would make results depend on the compiler.
            flags = ["-std=c11", "-O1" if BOUNDS_CHECKED else "-O3", "-g0", "-ffp-contract=off"]
            flags += ["-fno-math-errno", "-fno-trapping-math", "-fvisibility=hidden"]
            libraries = ["m"]
        objects = self.compiler.compile(
            files("csrc", "*/*.c"), output_dir=self.build_temp, extra_postargs=flags
        )
        archive = Path(self.compiler.library_filename("cautious", output_dir=self.build_temp))
        archive.unlink(missing_ok=True)
        self.compiler.create_static_lib(objects, "cautious", output_dir=self.build_temp)
        for module in self.extensions:
            module.extra_objects = [str(archive)]
            module.extra_compile_args = flags
            module.libraries = libraries
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()

    def get_export_symbols(self, module: Extension) -> list[str]:
        return [] if module.name == LIBRARY else super().get_export_symbols(module)


class BuildPackage(build_py):
    """Add the C sources, for embedding, and the property tests that `cautious selftest` runs."""

    def run(self) -> None:
        super().run()
        if self.editable_mode:
            return
        package = Path(self.build_lib, "cautious")
        for folder in ("include", "_tests"):
            shutil.rmtree(package / folder, ignore_errors=True)
        shutil.copytree("csrc", package / "include")
        for folder in ("", "kernels", "graph", "stream"):
            (package / "_tests" / folder).mkdir()
            for path in Path("tests", folder).glob("*.py"):
                code = path.read_text("utf-8")
                stands_alone = "@given" in code and "from benchmarks" not in code
                if stands_alone or not path.name.startswith("test_"):
                    shutil.copy(path, package / "_tests" / folder)


# Only the files that define the header's functions are compiled again, to export them.
public = re.compile(r"^\w.*\bcautious_\w+\(", re.MULTILINE)
library = extension(
    LIBRARY,
    [path for path in files("csrc", "*/*.c") if public.search(Path(path).read_text("utf-8"))],
)
library.define_macros.append(("CAUTIOUS_EXPORT", "1"))
modules = [
    extension(".".join(Path(source).with_suffix("").parts[1:]), [source])
    for source in files("src/cautious/kernels/_native", "**/*.pyx")
]
compiled = cythonize(
    [extension(SHARED, ["build/cython/_cython.c"]), *modules],
    build_dir="build/checked" if BOUNDS_CHECKED else "build/cython",
    include_path=["src", "csrc"],
    shared_utility_qualified_name=SHARED,
    compiler_directives={
        "language_level": 3,
        "boundscheck": BOUNDS_CHECKED,
        "initializedcheck": BOUNDS_CHECKED,
        "wraparound": False,
        "cdivision": True,
        "auto_pickle": False,
        "freethreading_compatible": True,
    },
)
setup(
    ext_modules=[library, *compiled],
    cmdclass={"build_ext": BuildKernels, "build_py": BuildPackage},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if ABI3 else {},
)

import os
import subprocess
import sys

import pytest

from ..backends import needs_native

WITHOUT_NATIVE = "import sys; sys.modules['cautious.kernels._native'] = None\n"
SHOW = "import cautious; cautious.show_config()"


def python(code, **settings):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("CAUTIOUS_")} | settings
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@needs_native
def test_the_compiled_backend_is_the_default():
    result = python(SHOW)
    assert "backend: native" in result.stdout and not result.stderr
    assert "backend: native\nsimd: off" in python(SHOW, CAUTIOUS_SIMD="off").stdout


def test_python_can_be_forced_without_a_warning():
    result = python(SHOW, CAUTIOUS_BACKEND="python")
    assert "backend: python" in result.stdout and not result.stderr


def test_an_unforced_fall_back_warns_once():
    result = python(WITHOUT_NATIVE + SHOW + "; cautious.MaxI().fit([[1], [2]], [0, 1])")
    assert result.returncode == 0 and "backend: python" in result.stdout
    assert result.stderr.count("RuntimeWarning") == 1


def test_forcing_a_missing_backend_is_an_error():
    result = python(WITHOUT_NATIVE + SHOW, CAUTIOUS_BACKEND="native")
    assert "ImportError: CAUTIOUS_BACKEND is native, but" in result.stderr


@pytest.mark.parametrize("name", ["CAUTIOUS_BACKEND", "CAUTIOUS_SIMD"])
def test_a_misspelt_setting_is_an_error(name):
    assert f"{name} is 'fast'" in python(SHOW, **{name: "fast"}).stderr


@pytest.mark.parametrize("arguments", [["--help"], ["text", "--help"], ["serve", "--help"]])
def test_the_package_and_its_help_import_numpy_only_whatever_is_installed(arguments):
    """Other packages take from a tenth of a second to two. Cython registers modules of its own."""
    code = f"""
import contextlib, io, sys, numpy
before = {{*sys.modules}}
import cautious, cautious.cli
with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
    cautious.cli.main({arguments})
new = {{name.partition(".")[0] for name in sys.modules.keys() - before}} - sys.stdlib_module_names
new -= {{"numpy", "_missing_stdlib_info"}}
print("usage:" in out.getvalue(), *(name for name in new if "cython" not in name))
"""
    assert python(code).stdout == "True cautious\n"

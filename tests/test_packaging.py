"""What the packaging assumes of other software."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from cautious._utils.extras import PACKAGES

ROOT = Path(__file__).parents[1]


def test_the_musl_wheels_tests_run_without_scikit_learn():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["cibuildwheel"]
    [musl] = [table for table in settings["overrides"] if "musllinux" in table["select"]]
    words = musl["test-command"].removeprefix("python -m pytest").split()
    script = (
        "import sys, pytest\n"
        "sys.modules.update(sklearn=None, threadpoolctl=None, pandas=None, networkx=None)\n"
        "sys.exit(pytest.main())"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, *(word.format(project=ROOT) for word in words)],
        capture_output=True,
        text=True,
        env=os.environ | {"CAUTIOUS_EXAMPLES": "1"},
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_extras_agree_on_every_requirement():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = {name: set(listed) for name, listed in project["optional-dependencies"].items()}
    names = "tables", "plots", "river", "dask", "encoder", "serve", "teacher"
    for_users = [extras[name] for name in names]
    assert extras["all"] == set().union(*for_users)
    assert extras["all"] | extras["selftest"] <= extras["test"]


@pytest.mark.parametrize("extra", PACKAGES)
def test_the_error_for_a_missing_extra_names_its_packages(extra):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = [re.split("[<>=]", listed)[0] for listed in project["optional-dependencies"][extra]]
    assert shlex.split(PACKAGES[extra]) == declared


def test_threadpoolctl_finds_the_openblas_that_numpy_ships():
    """If it does not, limiting BLAS to one thread silently does nothing."""
    shipped = list(Path(np.__file__).parents[1].glob("numpy.libs/*openblas*"))
    if not shipped:
        pytest.skip("this NumPy ships no OpenBLAS")
    detected = {Path(library["filepath"]).name.lower() for library in threadpool_info()}
    assert shipped[0].name.lower() in detected

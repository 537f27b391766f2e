"""`cautious selftest`: the property tests, on the installed package."""

import os
import subprocess
import sys
import tempfile
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

from .._install import show_config
from .._utils.extras import PACKAGES, missing_extra


def run(options: Namespace) -> None:
    package = Path(__file__).parents[1]
    tests = package / "_tests"
    if not all(map(find_spec, PACKAGES["selftest"].split())):
        raise missing_extra("selftest", "selftest")
    if not tests.is_dir():
        raise ImportError("an editable install has no copy of the tests; run pytest in the clone")
    show_config()
    sys.stdout.flush()

    # Forcing the compiled backend makes its absence a failure, and not a comparison skipped.
    environment = os.environ | {"CAUTIOUS_BACKEND": "native"}
    command = [sys.executable, "-m", "pytest", "-q", "-c", "pytest.ini", "-m", "hypothesis"]
    command += [f"--confcutdir={package}", "-p", "no:cacheprovider", str(tests)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pytest.ini").touch()  # so that no other project's settings apply
        process = subprocess.run(command, cwd=folder, env=environment, check=False)
    if process.returncode != 0:
        raise ValueError("the self-test failed")

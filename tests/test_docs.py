"""Every example in a docstring, the README or the manual runs as written."""

import doctest
import os
import pkgutil
import re
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import cautious

ROOT = Path(__file__).parents[1]
PAGES = {
    path.name: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}


@pytest.fixture(autouse=True)
def _beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def test_docstrings():
    names = [module.name for module in pkgutil.walk_packages(cautious.__path__, "cautious.")]
    modules = [import_module(n) for n in names if not re.search(r"_native|_tests|__main__", n)]
    results = [doctest.testmod(module) for module in modules]
    assert sum(result.attempted for result in results) > 40
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if ">>>" in text])
def test_python_examples(page):
    text = PAGES[page].replace("\n```", "\n\n```")
    test = doctest.DocTestParser().get_doctest(text, {}, page, page, 0)
    assert doctest.DocTestRunner().run(test).failed == 0


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if "```console" in text])
def test_console_examples(page):
    """A command succeeds and, where its output is shown, starts so. "..." stands for anything."""
    if "; cc " in PAGES[page] and not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    blocks = "".join(re.findall(r"```console\n(.*?)```", PAGES[page], re.DOTALL))
    for example in blocks.split("$ ")[1:]:
        command, _, shown = example.partition("\n")
        result = subprocess.run(
            command,
            shell=True,
            capture_output=True,
            text=True,
            env=os.environ | {"PATH": path},
            check=True,
        )
        output, wanted = result.stdout + result.stderr, f"{shown.rstrip()}..."
        assert doctest.OutputChecker().check_output(wanted, output, doctest.ELLIPSIS), output


def test_the_api_reference_names_all_that_is_public_and_nothing_else():
    modules = {"selective", "evaluation", "plots", "integrations.river", "integrations.dask"}
    public = {f"cautious.{name}" for name in {*cautious.__all__, *modules} - {"__version__"}}
    assert set(re.findall(r"^::: (\S+)", PAGES["api.md"], re.MULTILINE)) == public


@pytest.mark.parametrize("name", ["README.md", "CHANGELOG.md", "examples/README.md"])
def test_links_outside_the_manual_lead_to_files_and_headings_that_exist(name):
    """MkDocs checks the manual's links, but does not read these files."""
    page = ROOT / name
    links = re.findall(r"\]\((?!https?:)([^)#]+)#?([^)]*)\)", page.read_text("utf-8"))
    assert links
    for target, anchor in links:
        path = page.parent / target
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", path.read_text("utf-8"), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert anchor in anchors, f"{target}#{anchor}"


def test_the_example_files_are_what_their_generators_write():
    for script in "examples/generate.py", "examples/make_payments.py":
        subprocess.run([sys.executable, script], check=True)
    for path in (ROOT / "examples").glob("*.csv"):
        assert Path("examples", path.name).read_text() == path.read_text()

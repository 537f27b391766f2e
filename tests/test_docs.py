"""Every example in a docstring, the README or the manual runs as written."""

import doctest
import pkgutil
from importlib import import_module
from pathlib import Path

import pytest

import cautious

ROOT = Path(__file__).parents[1]
PAGES = [p for p in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if ">>>" in p.read_text("utf-8")]


def test_docstrings():
    names = [module.name for module in pkgutil.walk_packages(cautious.__path__, "cautious.")]
    modules = [import_module(n) for n in names if "_native" not in n and "__main__" not in n]
    results = [doctest.testmod(module) for module in modules]
    assert sum(result.attempted for result in results) > 40
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages(page):
    text = page.read_text("utf-8").replace("\n```", "\n\n```")
    test = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner().run(test).failed == 0

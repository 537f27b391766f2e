"""A compiled kernel, its reference and its stub take the same parameters, in the same order."""

import ast
import inspect
import re
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path

import pytest

from cautious.kernels import _reference

NATIVE = Path(__file__).parents[2] / "src" / "cautious" / "kernels" / "_native"


def imports_of(path):
    """The module that each name is imported from, as it is written."""
    return {
        alias.asname or alias.name: "." * node.level + node.module
        for node in ast.parse(path.read_text("utf-8")).body
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }


EXPORTS = imports_of(NATIVE / "__init__.py")


def cython_parameters(text):
    """Each one's name, and whether it has a default."""
    bare = re.sub(r"\[[^]]*\]|\s(not|or) None", "", text)
    parts = [part.partition("=") for part in bare.split(",") if part.strip()]
    return [(declaration.split()[-1], bool(equals)) for declaration, equals, _ in parts]


def python_parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return [(p.name, p.default is not p.empty) for p in parameters]


def cython_definitions():
    """The functions and methods that Python can call, and each class's base, by module and name."""
    functions, methods, bases = {}, {}, {}
    pattern = r"^(?:cdef )?class (\w+)(?:\((\w+)\))?|^( {4})?(?:def|cpdef)[^(\n]* (\w+)\(([^)]*)\)"
    for path in NATIVE.rglob("*.pyx"):
        module, owner = "." + ".".join(path.relative_to(NATIVE).with_suffix("").parts), None
        for kind, base, indent, name, text in re.findall(pattern, path.read_text("utf-8"), re.M):
            if kind:
                owner, bases[kind] = kind, base
                methods[kind] = {}
            elif not indent:
                owner, functions[module, name] = None, cython_parameters(text)
            elif owner:
                methods[owner][name] = cython_parameters(text)
    return functions, methods, bases


FUNCTIONS, METHODS, BASES = cython_definitions()


def cython_methods(kind):
    return cython_methods(BASES[kind]) | METHODS[kind] if kind in METHODS else {}


def is_public(name):
    return not name.startswith("_") or name in ("__init__", "__call__")


def test_both_backends_export_the_same_names_from_modules_of_the_same_name():
    assert EXPORTS and imports_of(Path(_reference.__file__)) == EXPORTS


@pytest.mark.parametrize("name", EXPORTS)
def test_the_cython_has_the_references_parameters(name):
    reference = getattr(_reference, name)
    if not inspect.isclass(reference):
        assert FUNCTIONS[EXPORTS[name], name] == python_parameters(reference)
        return
    compiled = {method: p for method, p in cython_methods(name).items() if is_public(method)}
    python = dict(inspect.getmembers(reference, inspect.isfunction))
    # The counts' learners are driven by the loop of their own backend, and never by a model.
    if not issubclass(reference, _reference.Learner):
        assert {*filter(is_public, python)} == compiled.keys()
    assert "__init__" in compiled or inspect.isabstract(reference)
    assert compiled == {method: python_parameters(python[method]) for method in compiled}


@pytest.mark.parametrize("name", EXPORTS)
def test_the_stub_is_the_reference_itself(name):
    """So that it has no signature of its own to fall behind."""
    stub = NATIVE.joinpath(*EXPORTS[name].split(".")).with_suffix(".pyi")
    package = ".".join(["cautious.kernels._native", *stub.relative_to(NATIVE).parts[:-1]])
    module = import_module(resolve_name(imports_of(stub)[name], package))
    assert getattr(module, name) is getattr(_reference, name)

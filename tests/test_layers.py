"""Imports and includes point down the layers that docs/development.md lists."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGE, CSRC = ROOT / "src" / "cautious", ROOT / "csrc"

#: From the top. Parts on one line may not import each other, apart from those on the first.
LAYERS = [
    {"__main__", "cli", "_serve", "integrations", "plots", "_install"},
    {"evaluation", "_active"},
    {"_loading"},
    {"_text", "_nodes", "_events", "_selective_classifier"},
    {"_collective", "_online"},
    {"_graph"},
    {"_cross_validation"},
    {"_protocol"},
    {"selective"},
    {"_features"},
    {"_io"},
    {"_persistence"},
    {"_utils"},
    {"kernels"},
    {"_version"},
]
DEPTH = {part: depth for depth, parts in enumerate(LAYERS) for part in parts}
MODEL_USERS = "cli", "_serve", "integrations", "plots", "_active"


def name_of(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


def part_of(module):
    """The folder or module of the package's root that holds it. The root itself has none."""
    return module.partition(".")[2].partition(".")[0]


SOURCES = sorted(p for p in PACKAGE.rglob("*") if p.suffix in (".py", ".pyi", ".pyx", ".pxd"))
MODULES = {*map(name_of, SOURCES)}


def tree_of(path):
    """For Cython, that of its import statements alone."""
    text = path.read_text("utf-8")
    if path.suffix in (".pyx", ".pxd"):
        pattern = r"^ *((?:from [\w.]+ )?c?import (?:\([^)]*\)|.*))"
        statements = "\n".join(re.findall(pattern, text, re.MULTILINE))
        text = re.sub(r"\bcimport\b", "import", statements)
    return ast.parse(text)


def imported_by(path):
    """Our modules that a file names, also inside functions and for type checking."""
    package = name_of(path.with_name("__init__.py"))
    for node in ast.walk(tree_of(path)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield name if (name := f"{base}.{alias.name}") in MODULES else base


IMPORTS = {module: set() for module in MODULES}
for source in SOURCES:
    IMPORTS[name_of(source)] |= {*imported_by(source)} & MODULES - {name_of(source)}
EDGES = sorted((module, other) for module, others in IMPORTS.items() for other in others)


def test_every_part_of_the_package_has_a_layer():
    assert {*map(part_of, MODULES)} - {"", *DEPTH} == set()


def test_imports_point_down():
    def is_allowed(part, other):
        if not part or part == other:  # the root gathers the public names
            return True
        return DEPTH[part] == 0 or DEPTH.get(other, 0) > DEPTH[part]

    assert [edge for edge in EDGES if not is_allowed(*map(part_of, edge))] == []
    assert ("cautious._collective.base", "cautious._persistence.models") in EDGES
    assert any(all("._native." in module for module in edge) for edge in EDGES)


def test_the_twins_need_no_compiled_code():
    assert [(a, b) for a, b in EDGES if "._reference" in a and "._native" in b] == []


def test_no_modules_import_each_other_in_a_cycle():
    TopologicalSorter(IMPORTS).prepare()  # its error names the cycle


def private_names(tree):
    """Private attributes that are read of anything but the method's own object."""
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ast.Name("self" | "cls")):
                continue
            case ast.Attribute(attr=name) | ast.Call(
                ast.Name("getattr" | "setattr" | "hasattr"), [_, ast.Constant(name), *_]
            ):
                is_tuples = name in ("_fields", "_replace", "_asdict", "_make")  # these are public
                if name == "__dict__" or (re.match(r"_(?!_.*__$)", name) and not is_tuples):
                    yield name


def declared_members(path, *class_names):
    classes = [node for node in tree_of(path).body if getattr(node, "name", "") in class_names]
    assert len(classes) == len(class_names)
    return {
        node.name for each in classes for node in each.body if isinstance(node, ast.FunctionDef)
    }


def test_the_users_of_models_keep_to_the_protocol():
    sample = "self.model._a; getattr(model, '_b', 0); self._own; model.classes_; model.__doc__"
    assert [*private_names(ast.parse(sample))] == ["_a", "_b"]
    protocols = "Classifier", "OnlineClassifier", "OnlineTextClassifier", "GraphClassifier"
    allowed = declared_members(
        PACKAGE / "_protocol.py",
        *protocols,
        "EventModel",
        "OnlineEventModel",
        "SingleLabelClassifier",
    )
    allowed |= {"_checked_thresholds", "_shortlist_rule"}  # of the controller that a model gives
    allowed |= {"_ask", "_identity"}  # of a ChatTeacher, which is no model
    paths = [path for path in SOURCES if part_of(name_of(path)) in MODEL_USERS]
    found = {(name_of(path), name) for path in paths for name in private_names(tree_of(path))}
    assert found and {(module, name) for module, name in found if name not in allowed} == set()


def test_only_the_controller_finds_thresholds():
    rules = {"cautious.selective._bounds", "cautious.selective._out_of_scope"}
    assert {part_of(module) for module, other in EDGES if other in rules} == {"selective"}
    users = {name_of(path) for path in SOURCES if "find_thresholds(" in path.read_text("utf-8")}
    assert users == {"cautious.selective._rules", "cautious.selective._controller"}


def included_by(path):
    names = re.findall(r'^\s*#\s*include "(.+?)"', path.read_text("utf-8"), re.MULTILINE)
    return [(path.parent / name).resolve() for name in names]


INCLUDES = {path: included_by(path) for path in sorted(CSRC.rglob("*.[ch]"))}
UNITS = {*CSRC.glob("*.c")}


def test_includes_stay_in_their_folder_or_point_down_to_the_core():
    def is_allowed(path, other):
        folders = {CSRC} if path.parent == CSRC else {CSRC, CSRC / "core", path.parent}
        return other in INCLUDES and other.suffix == ".h" and other.parent in folders

    edges = [(path, other) for path in INCLUDES.keys() - UNITS for other in INCLUDES[path]]
    assert edges and [edge for edge in edges if not is_allowed(*edge)] == []


def test_no_c_files_need_each_other_in_a_cycle():
    """A file and its header count as one."""
    needs = {path.with_suffix(""): set() for path in INCLUDES}
    for path in INCLUDES.keys() - UNITS:
        own = path.with_suffix("")
        needs[own] |= {other.with_suffix("") for other in INCLUDES[path]} - {own}
    TopologicalSorter(needs).prepare()


def test_the_c_files_at_the_top_include_each_of_the_others_once():
    included = [other for path in UNITS for other in INCLUDES[path] if other.suffix == ".c"]
    assert UNITS and sorted(included) == sorted(
        path for path in INCLUDES.keys() - UNITS if path.suffix == ".c"
    )

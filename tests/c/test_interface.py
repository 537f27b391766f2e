"""The C interface keeps its signatures, and decides as Python does."""

import ctypes
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_double, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cautious
from cautious import MaxI

from ..backends import assert_same, needs_native
from ..stream.examples import streams, topics

HERE, INCLUDE = Path(__file__).parent, Path(cautious.get_include())
needs_compiler = pytest.mark.skipif(
    sys.platform == "win32" or not shutil.which("cc"), reason="needs a POSIX C compiler"
)


def declarations():
    """Each function, struct and enum member of the header, on one line."""
    text = re.sub(
        r"/\*.*?\*/|^#[^\n]*", "", (INCLUDE / "cautious.h").read_text(), flags=re.S | re.M
    )
    text = " ".join(text.split()).replace("( ", "(")
    functions = re.findall(r"CAUTIOUS_API ([^;]*);", text)
    structs = re.findall(r"typedef struct (?:\{[^}]*\}|\w+) \w+", text)
    return functions, [*structs, *re.findall(r"CAUTIOUS_\w+ = \d+", text)]


def test_no_exported_signature_changes():
    """Add a new declaration to the list. One that is there must stay as it is."""
    functions, types = declarations()
    assert sorted(functions + types) == sorted((HERE / "signatures.txt").read_text().splitlines())


def test_the_pxd_and_the_version_match_the_header():
    pxd = " ".join((INCLUDE / "cautious_api.pxd").read_text().split()).replace("( ", "(")
    functions, types = declarations()
    assert [f for f in functions if f.replace("(void)", "()") not in pxd] == []
    assert [t for t in types if t.split()[0 if "=" in t else -1] not in pxd] == []
    major, minor, patch = map(int, re.findall(r"\d+", cautious.__version__)[:3])
    number = 10000 * major + 100 * minor + patch
    assert f"#define CAUTIOUS_VERSION {number}\n" in (INCLUDE / "cautious.h").read_text()


@needs_compiler
def test_the_tests_in_c():
    assert subprocess.check_output(["bash", HERE / "run"], text=True).startswith("passed")


@pytest.fixture(scope="module")
def c():
    library = ctypes.CDLL(cautious.get_library())
    library.cautious_maxi_class_name.restype = ctypes.c_char_p
    return library


@needs_native
def test_the_library_exports_the_header_and_nothing_internal(c):
    names = [re.search(r"(\w+)\(", function)[1] for function in declarations()[0]]
    assert (
        len(names) > 15 and all(hasattr(c, name) for name in names) and not hasattr(c, "cts_rank")
    )


def document(x):
    indices, values = np.flatnonzero(x).astype(np.int64), x[x > 0].astype(float)
    fields = np.array([len(indices), indices.ctypes.data, values.ctypes.data], np.int64)
    pointer = fields.ctypes.data_as(c_void_p)
    pointer.arrays = indices, values
    return pointer


def decide(c, model, x, function="decide", *scores):
    out = np.zeros((), np.dtype("i4,i4,i4,f8", align=True))
    assert getattr(c, f"cautious_maxi_{function}")(model, document(x), out.ctypes, *scores) == 0
    label, abstain, ask, uncertainty = out.item()
    return c.cautious_maxi_class_name(model, label), bool(abstain), bool(ask), 1 / (1 + uncertainty)


def loaded(c, python, path):
    python.save(path)
    data, model = path.read_bytes(), c_void_p()
    assert not c.cautious_maxi_load(
        data, c_size_t(len(data)), c.cautious_detect_simd(), byref(model)
    )
    return model


@needs_native
@given(streams(), st.integers(0, 2), st.integers(0, 40), st.booleans())
def test_a_c_model_goes_on_as_the_python_one_does(
    c, tmp_path_factory, stream, mode, split, declares
):
    (X, y), classes = stream, [3] * declares
    python = MaxI(mode=["online", "abstain", "active"][mode], threshold=0.1, classes=classes)
    model, label = c_void_p(), ctypes.c_int32()
    if split:
        python.run(X[:split], y[:split])
        model = loaded(c, python, tmp_path_factory.getbasetemp() / "maxi")
    else:
        assert c.cautious_maxi_create(mode, c_double(0.1), 0, byref(model)) == 0
        assert not declares or c.cautious_maxi_add_class(model, b"3", 1, byref(label)) == 0
    for x, names in zip(X[split:], y[split:], strict=True):
        wanted = python.decide(x)
        name, *rest = decide(c, model, x)
        assert name == (None if wanted.label is None else str(wanted.label).encode())
        assert rest == pytest.approx([wanted.abstain, wanted.ask, 1 / (1 + wanted.uncertainty)])
        if wanted.ask and names:
            python.learn(x, names)
            labels = (ctypes.c_int32 * len(names))()
            for i, name in enumerate(names):
                assert c.cautious_maxi_add_class(model, str(name).encode(), 0, byref(label)) == 0
                labels[i] = label
            assert c.cautious_maxi_learn(model, document(x), labels, len(names)) == 0
    c.cautious_maxi_free(model)


@needs_native
def test_threads_score_with_one_model(c, tmp_path):
    X, y = topics(600, n_classes=20, n_words=2000, length=1200)
    python = MaxI().fit(X, np.sort(y))
    model, scores = loaded(c, python, tmp_path / "m"), np.empty((600, 20))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda x, out: decide(c, model, x, "score", out.ctypes), X, scores))
    c.cautious_maxi_free(model)
    assert_same(scores, python.decision_function(X))

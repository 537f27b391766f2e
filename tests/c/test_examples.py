"""The examples of embedding, each built against the installed package, outside the checkout."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cautious
from cautious import MaxI, kernels

from ..backends import needs_native
from ..stream.examples import topics
from .test_interface import needs_compiler

X, Y = topics(300, length=6)
NAMES = np.array(["red", "grün", "dark blue", "7"])


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[2] / "examples" / "embedding", tmp_path / "work")
    monkeypatch.chdir(tmp_path / "work")
    np.savez("data", X=X, Y=Y)


@pytest.fixture
def model():
    fitted = MaxI(mode="abstain", threshold=0.05).fit(X[:200], NAMES[Y[:200]])
    fitted.save("model")
    return fitted


def python(code):
    start = "import json, numpy as np; X, Y = np.load('data.npz').values(); "
    return json.loads(subprocess.check_output([sys.executable, "-c", start + code]))


@needs_compiler
@pytest.mark.parametrize("language", ["c", "c++"])
def test_a_program_without_python(model, language):
    include, program = f"-I{cautious.get_include()}", "score.c"
    if language == "c++":
        if not shutil.which("c++"):
            pytest.skip("needs a C++ compiler")
        source = Path(program).read_text()
        Path("score.cpp").write_text(source)
        subprocess.run(
            ["c++", "-Wall", "-Wextra", "-Werror", include, "-c", "score.cpp"], check=True
        )
        program = "score.o"
    subprocess.run(
        ["cc", include, program, *cautious.get_sources(), "-lm", "-o", "score"], check=True
    )
    lines = (
        f"{np.count_nonzero(x)} " + " ".join(f"{i} {n}" for i, n in enumerate(x) if n) for x in X
    )
    out = subprocess.check_output(["./score", "model"], input="\n".join(lines), encoding="utf-8")
    labels, abstained, uncertainty = np.array([row.split("\t") for row in out.splitlines()]).T
    expected = [cautious.load("model").decide(x) for x in X]
    assert labels.tolist() == [d.label for d in expected] and {*abstained} == {"0", "1"}
    assert (abstained == "1").tolist() == [d.abstain for d in expected]
    assert uncertainty.astype(float) == pytest.approx([d.uncertainty for d in expected])


@needs_compiler
def test_a_cython_module():
    pytest.importorskip("Cython")
    subprocess.run([sys.executable, "setup.py", "-q", "build_ext", "--inplace"], check=True)
    guesses = python(
        "import pipeline, scipy.sparse; m = scipy.sparse.csr_array(X * 1.0); "
        "parts = m.indptr.astype('i8'), m.indices.astype('i8'), m.data, Y.astype('i4'); "
        "print(pipeline.Model('0123').run(*parts).tolist())"
    )
    assert guesses == [-1, *MaxI(classes=range(4)).run(X, Y).labels[1:]]


@needs_native
def test_a_numba_function():
    pytest.importorskip("numba")
    labels = python(
        "from with_numba import draw_and_commit; "
        "print(draw_and_commit(X / 6, np.linspace(0, 0.99, len(X)), 40).tolist())"
    )
    drawn = kernels.sample_categorical(X / 6, np.linspace(0, 0.99, len(X)))
    assert labels == kernels.commit_top_k(drawn, X[range(len(X)), drawn] / 6, 40).tolist()


@needs_native
def test_ctypes(model):
    code = "print(json.dumps(predict('model', [dict(enumerate(x)) for x in X.tolist()])))"
    assert python(f"from with_ctypes import predict; {code}") == model.predict(X).tolist()

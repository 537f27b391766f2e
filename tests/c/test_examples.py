"""The examples of embedding, each built against the installed package, outside the checkout."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cautious
from cautious import MaxI, TextClassifier, kernels

from ..backends import needs_native
from ..stream.examples import texts, topics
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


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects")
    subprocess.run(["cc", "-c", *cautious.get_sources()], check=True, cwd=folder)
    return sorted(folder.iterdir())


@pytest.fixture(params=["c", "c++"])
def build(request, objects):
    if not shutil.which(compiler := {"c": "cc", "c++": "c++"}[request.param]):
        pytest.skip("needs a C++ compiler")

    def build(name):
        source = ["-x", request.param, f"{name}.c", "-x", "none"]
        flags = ["-Wall", "-Wextra", "-Werror", f"-I{cautious.get_include()}"]
        subprocess.run([compiler, *flags, *source, *objects, "-lm", "-o", name], check=True)

    return build


@needs_compiler
def test_a_program_that_classifies_texts(build):
    build("classify")
    X, y = texts(460, signal=0.3)
    TextClassifier(max_error=0.05).fit(X[:400], NAMES[y[:400]]).save("model")
    lines = [*X[400:], "", "Grüße aus 東京"]
    out = subprocess.check_output(["./classify", "model"], input="\n".join(lines), encoding="utf-8")
    expected = [cautious.load("model").decide(line) for line in lines]
    assert out.splitlines() == [
        f"{d.label}\t{1 - d.uncertainty:.4f}\t{d.reason or 'trusted'}" for d in expected
    ]
    MaxI().fit([[1, 0], [0, 1]], [0, 1]).save("model")
    refused = subprocess.run(["./classify", "model"], capture_output=True, text=True, check=False)
    assert refused.returncode == 1 and "only Python can run this model" in refused.stderr


@needs_compiler
def test_a_program_without_python(model, build):
    build("score")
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
    predicted = python(
        "import pipeline, scipy.sparse; m = scipy.sparse.csr_array(X * 1.0); "
        "parts = m.indptr.astype('i8'), m.indices.astype('i8'), m.data, Y.astype('i4'); "
        "print(pipeline.Model('0123').run(*parts).tolist())"
    )
    assert predicted == [-1, *MaxI(classes=range(4)).run(X, Y).labels[1:]]
    TextClassifier().fit(["rot", "grün"], ["z", "a"]).save("model")
    assert python(
        "import pipeline; model = pipeline.TextModel(open('model', 'rb').read()); "
        "print(model.classify('rotgr\\xfcnblau'.encode(), np.array([0, 3, 8, 12])).tolist())"
    ) == [1, 0, -1]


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

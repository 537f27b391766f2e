"""A document through the C interface, beside its cost in a batch from Python."""

import shutil
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks.datasets import read_texts
from benchmarks.report import Targets
from cautious import MaxI, TextClassifier

from .costs import Costs, Work


def build_example() -> ModuleType:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        shutil.copytree(
            Path(__file__).parents[2] / "examples/embedding", folder, dirs_exist_ok=True
        )
        command = [sys.executable, "setup.py", "-q", "build_ext", "--inplace"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        sys.path.insert(0, folder)
        return import_module("pipeline")


def c_interface(data: Path, targets: Targets) -> None:
    costs = Costs(targets)
    corpus = read_texts(data, "20newsgroups").shuffled(1)
    X = CountVectorizer(dtype=np.float64).fit_transform(corpus.X).sorted_indices()
    names, y = np.unique([labels[0] for labels in corpus.y], return_inverse=True)
    rows = X.indptr.astype(np.int64), X.indices.astype(np.int64), X.data
    example = build_example()
    Model = example.Model
    labels = y.astype(np.int32)
    blanks = [None] * len(y)
    python = MaxI().fit(X, y)
    compiled = Model(names)
    compiled.run(*rows, labels)
    costs.add(
        Work(f"MaxI deciding on {len(y):,} rows of counts", lambda: compiled.run(*rows)),
        Work("MaxI.run without labels", lambda: python.run(X, blanks)),
        at_most=1.2,
        runs=15,
    )
    costs.add(
        Work("MaxI deciding and learning", lambda: Model(names).run(*rows, labels)),
        Work("MaxI.run", lambda: MaxI().run(X, y)),
        runs=15,
    )

    model = TextClassifier(max_error=0.05).fit(corpus.X, y)
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        loaded = example.TextModel(Path(folder, "model").read_bytes())
    texts = [text.encode() for text in corpus.X]
    packed = b"".join(texts), np.cumsum([0, *map(len, texts)])
    costs.add(
        Work(f"Scoring {len(y):,} texts", lambda: loaded.classify(*packed)),
        Work("TextClassifier.assess", lambda: model.assess(corpus.X)),
        runs=9,
    )
    costs.print("The C interface through a cimport, on 20 Newsgroups")


PARTS = (c_interface,)

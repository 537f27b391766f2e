"""`TextClassifier` on tables, beside a scikit-learn pipeline."""

import warnings
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.datasets import find
from benchmarks.report import Targets
from benchmarks.tables import TEXTS, ours, table_peer
from cautious import TextClassifier

from .costs import Costs, Work


def tables(data: Path, targets: Targets) -> None:
    warnings.filterwarnings("ignore", "Bins whose width")  # of the peer, at every run
    costs = Costs(targets)
    for name, texts in TEXTS.items():
        frame = pd.read_csv(find(data, f"{name}.csv")).sample(frac=1, random_state=1)
        y = frame.pop("label")
        n = int(0.7 * len(frame))
        split = frame[:n], y[:n], frame[n:]
        costs.add(
            Work(
                f"TextClassifier, {name}: {len(frame):,} rows of {frame.shape[1]} columns",
                partial(ours, TextClassifier, *split),
            ),
            Work("tf-idf, one-hot columns and LinearSVC", partial(table_peer, texts, *split)),
            at_most=1 / 5,
            runs=5,
        )
    costs.print("Fitting on 70% of a pandas frame, and predicting the rest")


PARTS = (tables,)

"""Figures 1 and 3 of Slonim, Yom-Tov and Crammer."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from cautious import MaxI
from cautious.evaluation import summarize

from .datasets import Corpus


def information(corpora: dict[str, Corpus], path: Path) -> None:
    """Mutual information, as more of the documents swap labels at random."""
    figure = Figure(figsize=(5.5, 3.6), layout="constrained")
    axes = figure.subplots()
    shares = np.linspace(0, 1, 11)
    for name, corpus in corpora.items():
        rng = np.random.default_rng(0)
        nats = []
        for share in shares:
            y = corpus.y.copy()
            rows = rng.permutation(len(corpus))[: int(share * len(corpus))]
            y[rows] = rng.permutation(y[rows])
            nats.append(MaxI().fit(corpus.X, y).mutual_information())
        axes.plot(100 * shares, nats, marker="o", label=name)
    axes.set(xlabel="% of documents labelled at random", ylabel="I(words; labels), nats", ylim=0)
    axes.legend()
    figure.savefig(path, dpi=100)


def uncertainty(corpora: dict[str, Corpus], seeds: Sequence[int], path: Path) -> None:
    """Precision and recall in each tenth of the documents, ordered by uncertainty."""
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    panels = figure.subplots(1, len(corpora), sharey=True)
    for axes, (name, corpus) in zip(panels, corpora.items(), strict=True):
        points = []
        for stream in map(corpus.shuffled, seeds):
            trace = MaxI().run(stream.X, stream.y)
            for rows in np.array_split(np.argsort(trace.uncertainty), 10):
                tenth = replace(
                    trace, **{field: array[rows] for field, array in vars(trace).items()}
                )
                scores = summarize(tenth, stream.y[rows]).overall
                points.append(
                    [np.median(tenth.uncertainty), scores.macro_precision, scores.macro_recall]
                )
        median, precision, recall = np.reshape(points, (-1, 10, 3)).mean(axis=0).T
        axes.semilogx(median, 100 * precision, marker="o", label="macro precision")
        axes.semilogx(median, 100 * recall, marker="s", label="macro recall")
        axes.set(title=name, xlabel="median uncertainty of the tenth", ylim=(0, 100))
    panels[0].set(ylabel="%")
    panels[0].legend()
    figure.savefig(path, dpi=100)

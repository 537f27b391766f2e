"""`cautious demo`."""

from argparse import Namespace

import numpy as np

from .._collective.inference import ICC, PGCC
from .._graph.graph import Graph
from .._install import backend
from .._io.outputs import show
from .._online.maxi import MaxI
from .._utils.synthetic import citations, topic_counts


def run(options: Namespace) -> None:
    seed = options.seed
    show(f"All data below is synthetic (seed {seed}), and the {backend()} backend is running.")
    _linked_records(np.random.default_rng([seed, 0]))
    _text_stream(np.random.default_rng([seed, 1]))


def _linked_records(rng: np.random.Generator) -> None:
    n, n_known = 3000, 900
    y = rng.integers(6, size=n)
    words = topic_counts(rng, y, n_words=60, lengths=rng.integers(1, 14, n), on_topic=0.25)
    linked, unlinked = Graph(citations(rng, y, 2 * n, inside=0.85), words), Graph([], words)

    def error(model: ICC | PGCC, graph: Graph) -> float:
        model.fit(graph.nodes[:n_known], y[:n_known])
        return 100 * (1 - model.score(graph.nodes[n_known:], y[n_known:]))

    aggressive = ICC(favor_confident=False, favor_train_links=False, absent_as_unknown=False)
    none, full = error(aggressive, linked), error(ICC(), linked)
    gibbs = error(PGCC(n_iter=500, burn_in=50, random_state=rng), linked)
    show(f"\nLinked records: {n:,} synthetic papers in 6 classes, {n_known} of them labelled")
    show(f"  words alone          {error(ICC(), unlinked):5.1f}% wrong")
    show(f"  ICC, no caution      {none:5.1f}% wrong")
    show(f"  Gibbs sampling       {gibbs:5.1f}% wrong")
    show(f"  ICC, full caution    {full:5.1f}% wrong")
    show(f"  Caution gained {none - full:.1f} points.")


def _text_stream(rng: np.random.Generator) -> None:
    n = 6000
    y = rng.integers(8, size=n)
    X = topic_counts(rng, y, n_words=200, lengths=rng.integers(10, 60, n), on_topic=0.25)
    online, abstaining, active = (
        MaxI(mode=mode, threshold=0.005).run(X, y) for mode in ("online", "abstain", "active")
    )
    answered = ~abstaining.abstained
    always = 100 * np.mean(online.labels != y)
    when_sure = 100 * np.mean(abstaining.labels[answered] != y[answered])
    when_active = 100 * np.mean(active.labels != y)
    coverage, asked = answered.mean(), active.asked.mean()
    data = f"{n:,} synthetic documents in 8 classes"
    show(f"\nText stream: {data}, each tested before it is learned")
    show(f"  MaxI, answering all  {always:5.1f}% wrong")
    show(f"  MaxI, abstaining     {when_sure:5.1f}% wrong, of the {coverage:.0%} it answers")
    show(f"  MaxI, active         {when_active:5.1f}% wrong, asking for {asked:.0%} of the labels")
    show(f"  Caution gained {always - when_sure:.1f} points on the answers given.")

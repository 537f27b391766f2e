"""`cautious demo`: the papers' algorithms on small synthetic data, with caution and without."""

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
    n_nodes = 3000
    n_known = 900
    n_classes = 6
    y = rng.integers(n_classes, size=n_nodes)
    words = topic_counts(rng, y, n_words=60, lengths=rng.integers(1, 14, n_nodes), on_topic=0.25)
    linked = Graph(citations(rng, y, 2 * n_nodes, inside=0.85), words)
    unlinked = Graph([], words)

    def percent_wrong(model: ICC | PGCC, graph: Graph) -> float:
        model.fit(graph.nodes[:n_known], y[:n_known])
        return 100 * (1 - model.score(graph.nodes[n_known:], y[n_known:]))

    aggressive_icc = ICC(favor_confident=False, favor_train_links=False, absent_as_unknown=False)
    words_alone = percent_wrong(ICC(), unlinked)
    aggressive = percent_wrong(aggressive_icc, linked)
    gibbs = percent_wrong(PGCC(n_iter=500, burn_in=50, random_state=rng), linked)
    cautious = percent_wrong(ICC(), linked)
    data = f"{n_nodes:,} synthetic papers in {n_classes} classes"
    show(
        f"\nLinked records: {data}, {n_known} of them labelled",
        f"  words alone          {words_alone:5.1f}% wrong",
        f"  ICC, no caution      {aggressive:5.1f}% wrong",
        f"  Gibbs sampling       {gibbs:5.1f}% wrong",
        f"  ICC, full caution    {cautious:5.1f}% wrong",
        f"  Caution gained {aggressive - cautious:.1f} points.",
    )


def _text_stream(rng: np.random.Generator) -> None:
    n_rows = 6000
    n_classes = 8
    y = rng.integers(n_classes, size=n_rows)
    X = topic_counts(rng, y, n_words=200, lengths=rng.integers(10, 60, n_rows), on_topic=0.25)
    online = MaxI(mode="online", threshold=0.005).run(X, y)
    abstaining = MaxI(mode="abstain", threshold=0.005).run(X, y)
    active = MaxI(mode="active", threshold=0.005).run(X, y)

    is_answered = ~abstaining.abstained
    online_error = 100 * np.mean(online.labels != y)
    answer_error = 100 * np.mean(abstaining.labels[is_answered] != y[is_answered])
    active_error = 100 * np.mean(active.labels != y)
    coverage = is_answered.mean()
    asked = active.asked.mean()
    data = f"{n_rows:,} synthetic documents in {n_classes} classes"
    show(
        f"\nText stream: {data}, each tested before it is learned",
        f"  MaxI, answering all  {online_error:5.1f}% wrong",
        f"  MaxI, abstaining     {answer_error:5.1f}% wrong, of the {coverage:.0%} it answers",
        f"  MaxI, active         {active_error:5.1f}% wrong, asking for {asked:.0%} of the labels",
        f"  Caution gained {online_error - answer_error:.1f} points on the answers given.",
    )

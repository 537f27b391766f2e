"""`NodeClassifier` on large generated graphs, each in a fresh process. It needs Linux.

python -m benchmarks.large_graph
"""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from cautious import NodeClassifier
from cautious._utils.synthetic import citations

from .graphs import Labelled, large
from .report import Targets, print_table
from .timing import gigabytes, in_turn, seconds


def accuracy(data: Labelled, n_jobs: int = 1) -> float:
    """Build the graph, fit on a tenth, and predict the rest."""
    nodes = data.graph().nodes
    known = len(data.y) // 10
    model = NodeClassifier(n_jobs=n_jobs, random_state=0).fit(nodes[:known], data.y[:known])
    return 100 * np.mean(model.predict(nodes[known:]) == data.y[known:])


def on_words(n: int) -> tuple[float, float, float]:
    """Return the seconds, the peak GB and the % accuracy on a graph with words."""
    data = large(n)
    scores = []
    elapsed = seconds(lambda: scores.append(accuracy(data)))
    return elapsed, gigabytes("VmHWM"), scores[0]


@threadpool_limits.wrap(1)
def on_numbers(n: int) -> list[float]:
    """Seconds on one thread and on two, and for SciPy to multiply the links by the features."""
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=n)
    features = 0.3 * rng.normal(size=(10, 32))[y] + rng.normal(size=(n, 32))
    data = Labelled(citations(rng, y, 10 * n, 0.5), features, y)
    links = sparse.csr_array((np.ones(10 * n), data.links.T), shape=(n, n))
    links += links.T
    jobs = lambda: accuracy(data), lambda: accuracy(data, 2), lambda: links @ features
    return in_turn(*jobs, runs=3)


def main() -> None:
    sizes = [10**5, 10**6]
    targets = Targets()
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        one, two, product = pool.submit(on_numbers, 200_000).result()
        small, big = results = list(pool.map(on_words, sizes))
    header = ["Seconds", "With two threads", "SciPy's product", "In units of that"]
    row = [f"{one:.1f}", f"{two:.1f}", f"{product:.3f}", f"{one / product:.0f}"]
    print_table("200,000 nodes, 2 million links, 32 numbers a node", header, [row])
    rows = [[f"{n:,}", *(f"{v:.2f}" for v in row)] for n, row in zip(sizes, results, strict=True)]
    print_table("50 words a node", ["Nodes", "Seconds", "Peak GB", "% accuracy"], rows)
    targets.at_most("200,000 nodes, in units of SciPy's product", one / product, 55)
    targets.at_most("Peak GB, with the input", big[1], 2)
    targets.at_most("Time for ten times the size", big[0] / small[0], 13)
    targets.print()


if __name__ == "__main__":
    main()

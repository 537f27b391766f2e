"""`NodeClassifier` on large generated graphs, each in a fresh process. It needs Linux.

python -m benchmarks.large_graph
"""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

from cautious import NodeClassifier

from .graphs import Labelled, large
from .report import Targets, print_table
from .timing import gigabytes, seconds


def accuracy(data: Labelled) -> float:
    """Build the graph, fit on a tenth, and predict the rest."""
    nodes = data.graph().nodes
    known = len(data.y) // 10
    model = NodeClassifier(random_state=0).fit(nodes[:known], data.y[:known])
    return 100 * np.mean(model.predict(nodes[known:]) == data.y[known:])


def on_words(n: int) -> tuple[float, float, float]:
    """Return the seconds, the peak GB and the % accuracy on a graph with words."""
    data = large(n)
    scores = []
    elapsed = seconds(lambda: scores.append(accuracy(data)))
    return elapsed, gigabytes("VmHWM"), scores[0]


def main() -> None:
    sizes = [10**5, 10**6]
    targets = Targets()
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        small, big = results = list(pool.map(on_words, sizes))
    rows = [[f"{n:,}", *(f"{v:.2f}" for v in row)] for n, row in zip(sizes, results, strict=True)]
    print_table("50 words a node", ["Nodes", "Seconds", "Peak GB", "% accuracy"], rows)
    targets.at_most("Peak GB, with the input", big[1], 2)
    targets.at_most("Time for ten times the size", big[0] / small[0], 13)
    targets.print()


if __name__ == "__main__":
    main()

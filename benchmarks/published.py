"""NodeClassifier, a tuned GraphSAGE and boosted trees, on the splits that published figures use.

python -m benchmarks.published --data FOLDER [PART ...]
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from . import nodes, tree_peers
from .graphs import Labelled, Split, published_splits, read_graph
from .report import Targets, print_table, run_parts

AIMS = {"tolokers": 85.5, "minesweeper": 94.5, "chameleon": 45}
SAGE_SPLITS = {"tolokers": 3, "minesweeper": 3, "chameleon": 10}  # a run takes a minute or two
#: Layers, width and dropout to try beside the grid, on the graphs where a CPU can afford them.
LARGER = {"minesweeper": [(15, 64, 0.2)], "chameleon": [(4, 256, 0.7), (6, 256, 0.5)]}

#: It yields every node's probabilities, for each split in turn.
Method = Callable[[str, Labelled, list[Split]], Iterator[np.ndarray]]


def measure(title: str, folder: Path, method: Method) -> dict[str, float]:
    rows = []
    means = {}
    for name in AIMS:
        data = read_graph(folder, name)
        splits = published_splits(folder, name)
        start = time.process_time()
        by_split = method(name, data, splits)
        scores = [data.score(p, split.test) for p, split in zip(by_split, splits, strict=False)]
        seconds = (time.process_time() - start) / len(scores)
        means[name] = np.mean(scores)
        figures = nodes.cells(np.array([means[name], np.std(scores, ddof=1), seconds]))
        rows.append([name, "AUC" if data.y.max() == 1 else "Accuracy", len(scores), *figures])
    header = ["", "Measure", "Splits", "Mean, %", "Standard deviation", "CPU seconds a split"]
    print_table(title, header, rows)
    return means


def on_every_split(
    model: Callable, _: str, data: Labelled, splits: list[Split]
) -> Iterator[np.ndarray]:
    return (model(data, split.train, seed) for seed, split in enumerate(splits))


def ours(folder: Path, targets: Targets) -> None:
    title = "NodeClassifier, on the training labels alone"
    for name, mean in measure(title, folder, partial(on_every_split, nodes.ours)).items():
        targets.at_least(name, mean, AIMS[name])


def trees(folder: Path, targets: Targets) -> None:
    measure("Boosted trees, on attributes alone", folder, partial(on_every_split, tree_peers.trees))


def sage(folder: Path, targets: Targets) -> None:
    from . import peers  # only this part needs torch

    def tuned(name: str, data: Labelled, splits: list[Split]) -> Iterator[np.ndarray]:
        grid = [*peers.SAGE_GRID, *(peers.Shape(*settings) for settings in LARGER.get(name, ()))]
        tried = {shape: peers.sage(data, splits[0], shape) for shape in grid}
        best = max(tried, key=lambda shape: data.score(tried[shape], splits[0].validation))
        print(f"{name}: {best}", flush=True)
        yield tried[best]
        for seed, split in islice(enumerate(splits), 1, SAGE_SPLITS[name]):
            yield peers.sage(data, split, best, seed)

    measure("GraphSAGE, tuned and stopped by validation labels; tuning is timed", folder, tuned)


if __name__ == "__main__":
    run_parts(__doc__, ours, trees, sage)

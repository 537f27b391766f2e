"""ICC on 100 million links, read from memory maps. It needs 1.1 GB of disk.

python -m benchmarks.mapped_graph
"""

import tempfile
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from scipy import sparse

from cautious import ICC, Graph

from .report import print_table
from .speed_graphs import planted


def write(folder: Path, n: int) -> None:
    links, y = planted(n)
    arrays = {"indptr": links.indptr.astype(np.int64), "indices": links.indices, "data": links.data}
    for name, array in (arrays | {"y": y}).items():
        np.save(folder / name, array)


def main(n: int = 10**7) -> None:
    with tempfile.TemporaryDirectory() as name:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # which keeps its memory apart
            pool.submit(write, Path(name), n).result()
        links = sparse.csr_array((n, n))
        y = np.load(Path(name, "y.npy"))
        known = n // 10
        for part in ("indptr", "indices", "data"):
            setattr(links, part, np.load(Path(name, f"{part}.npy"), mmap_mode="r"))
        tracemalloc.start()
        start = time.perf_counter()
        nodes = Graph(links).nodes
        predictions = ICC().fit(nodes[:known], y[:known]).predict(nodes[known:])
        seconds = time.perf_counter() - start
        peak = tracemalloc.get_traced_memory()[1]
        n_links = links.nnz // 2
        mapped = links.indptr.nbytes + links.indices.nbytes + links.data.nbytes
    accuracy = 100 * np.mean(predictions == y[known:])
    row = [f"{n:,}", f"{n_links:,}", f"{seconds:.0f}", f"{accuracy:.2f}"]
    row += [f"{amount / n_links:.1f}" for amount in (1e9 * seconds, mapped, peak)]
    header = ["Nodes", "Links", "Seconds", "% accuracy", "ns a link", "Mapped bytes a link"]
    print_table("Build, fit and predict, on one thread", [*header, "Other bytes a link"], [row])


if __name__ == "__main__":
    main()

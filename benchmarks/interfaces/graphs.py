"""`NodeClassifier` through the library, its scorer and the command."""

import io
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import lightgbm
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import average_precision_score

from benchmarks.datasets import find, read_texts
from benchmarks.fraud import ACCOUNT_KEYS, generated_accounts
from benchmarks.graphs import Labelled, random_split, read_graph
from benchmarks.large_graph import accuracy
from benchmarks.report import Targets
from benchmarks.timing import Job
from cautious import Graph, NodeClassifier, TextClassifier, cli
from cautious._utils.synthetic import citations

from .costs import Costs, Work, call_each

ACCOUNTS = Path(__file__).parents[2] / "examples/accounts.csv"
N_ARRIVALS = 200


def _lightgbm_fit() -> Work:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((10_000, 32), np.float32)
    y = X[:, :4].sum(axis=1) + rng.normal(size=len(X)) > 0
    model = lightgbm.LGBMClassifier(n_estimators=200, n_jobs=1, verbose=-1)
    name = "LightGBM's 200 trees of 31 leaves, on 10,000 rows of 32 normal float32 columns"
    return Work(name, partial(model.fit, X, y))


def keyed_fit(data: Path, targets: Targets) -> None:
    table = pd.read_csv(find(data, "bitcoin-otc.csv"))[:20_000]
    y = (table["label"] == "fraud").to_numpy()
    keys = ["rater", "rated"]
    nodes = Graph.from_table(table[keys], keys=keys).nodes
    known, test = random_split(len(y), 0.5, 1)
    model = NodeClassifier(random_state=1)
    costs = Costs(targets)
    name = "fit, on bitcoin-otc's first 20,000 rows by their two keys, half labelled"
    costs.add(Work(name, partial(model.fit, nodes[known], y[known])), _lightgbm_fit(), at_most=4)
    costs.print("NodeClassifier with trees")
    precision = average_precision_score(y[test], model.predict_proba(nodes[test])[:, 1])
    print(f"\nAverage precision: {100 * precision:.1f}%")


def linked_fit(_data: Path, targets: Targets) -> None:
    costs = Costs(targets)
    rng = np.random.default_rng(0)
    for n, aim in (20_000, None), (200_000, 55):
        y = rng.integers(10, size=n)
        features = (0.3 * rng.normal(size=(10, 32))[y] + rng.normal(size=(n, 32))).astype("f4")
        graph = Labelled(citations(rng, y, 10 * n, 0.5), features, y, directed=True)
        ends = graph.links.T.astype(np.int32)
        links = sparse.csr_array((np.ones(10 * n, np.float32), ends), shape=(n, n))
        costs.add(
            Work(f"{n:,} nodes, {10 * n:,} directed links", partial(accuracy, graph)),
            Work("SciPy's links @ features, both float32", partial(links.dot, features)),
            at_most=aim,
            runs=5,
        )
    costs.print("Building a graph with 32 features, fitting on a tenth and predicting the rest")


def text_decision(data: Path) -> Work:
    """Return the baseline for any one decision.

    The decisions are not kept, since holding thousands would add half to their time.
    """
    train, test = (read_texts(data, "banking77", split) for split in ("train", "test"))
    model = TextClassifier().fit(train.X, train.y)
    texts = test.shuffled(1).X.tolist()
    name = f"decide on a test text, by TextClassifier() fitted on Banking77's {len(train.X):,}"
    return Work(name, partial(call_each, model.decide, texts), len(texts))


def _decisions(name: str, graph: Graph, y: np.ndarray, arrivals: list[tuple]) -> Work:
    """Fit on the first half of a graph, and return the work of deciding on new nodes."""
    half = len(y) // 2
    model = NodeClassifier(max_error=0.05, random_state=0).fit(graph.nodes[:half], y[:half])
    scorer = model.scorer(graph)
    job = partial(call_each, lambda arrival: scorer.decide(*arrival), arrivals)
    return Work(name, job, len(arrivals))


def scorer(data: Path, targets: Targets) -> None:
    costs = Costs(targets)
    one_text = text_decision(data)
    for n in 5000, 200_000:
        accounts = generated_accounts(n + N_ARRIVALS, seed=5)
        graph = Graph.from_table(accounts.table[:n], keys=accounts.keys)
        records = [(record,) for record in accounts.table[n:].to_dict("records")]
        name = f"A dict with three keys, among {n:,} accounts"
        costs.add(_decisions(name, graph, accounts.y[:n], records), one_text, at_most=100, runs=5)
    papers = read_graph(data, "planetoid-pubmed")
    links = np.random.default_rng(0).integers(len(papers.y), size=(N_ARRIVALS, 4)).tolist()
    rows = [(papers.features[[i]], ends) for i, ends in enumerate(links)]
    name = "A sparse row with four links, on PubMed"
    costs.add(_decisions(name, papers.graph(), papers.y, rows), one_text, runs=5)
    costs.print("NodeScorer.decide, at max_error=0.05")


def _run_command(*arguments: str) -> None:
    with redirect_stderr(io.StringIO()) as summary:
        status = cli.main(list(arguments))
    if status:
        raise RuntimeError(summary.getvalue())


def command_costs(costs: Costs, name: str, path: Path, options: list[str], library: Job) -> None:
    """Time `cautious nodes` in this process, with and without --why."""
    output = path.with_name("output.csv")
    command = partial(_run_command, "nodes", str(path), *options, "-o", str(output))
    baseline = Work("pandas.read_csv, fit and assess", library)
    costs.add(Work(name, command), baseline)
    costs.add(Work(f"{name}, with --why", partial(command, "--why")), baseline, runs=1)


def _jittered_accounts(n_copies: int) -> pd.DataFrame:
    """Return copies of the example accounts, with the same keys and slightly different orders."""
    table = pd.concat([pd.read_csv(ACCOUNTS)] * n_copies)
    noise = np.random.default_rng(0).lognormal(0, 0.05, len(table))
    return table.assign(id=range(len(table)), first_order=(table["first_order"] * noise).round(2))


def _fill_in(path: Path) -> None:
    table = pd.read_csv(path, index_col="id")
    labels = table.pop("label")
    nodes = Graph.from_table(table, keys=ACCOUNT_KEYS).nodes
    NodeClassifier(random_state=0).fit(nodes, labels).assess(nodes[labels.isna().to_numpy()])


def node_command(_data: Path, targets: Targets) -> None:
    costs = Costs(targets)
    for n_copies in 1, 10:
        table = _jittered_accounts(n_copies)
        with TemporaryDirectory() as folder:
            path = Path(folder, "accounts.csv")
            table.to_csv(path, index=False)
            name = f"{len(table):,} accounts with three keys, half blank"
            options = ["--key", ",".join(ACCOUNT_KEYS)]
            command_costs(costs, name, path, options, partial(_fill_in, path))
    costs.print("cautious nodes on a CSV file, less start-up")


PARTS = keyed_fit, linked_fit, scorer, node_command

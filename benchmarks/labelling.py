"""What `suggest` and `cautious label` make of a person's answers, when every one is right.

python -m benchmarks.labelling --data FOLDER [PART ...]
"""

import asyncio
import csv
import io
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from cautious import TextClassifier
from cautious._active.labelled_pool import write_labelled_pool
from cautious._active.loop import LabellingLoop
from cautious._active.pool import Pool
from cautious._active.questions import Question, make_entry
from cautious._active.store.files import open_files
from cautious._active.store.labelled_model import GivenLabel
from cautious._active.store.pool_file import PoolFile
from cautious._active.store.text_model import LabelledTextModel
from cautious._io.delimited import CsvWriter
from cautious._io.documents import Document
from cautious._io.outputs import Results
from examples.generate import TICKETS, ticket

from .datasets import Corpus, read_texts
from .report import Targets, print_table, run_parts

ENCODER: Any = "Xenova/all-MiniLM-L6-v2"
INTENTS, OTHERS = ("banking77", "clinc150"), ("20newsgroups", "reuters-top10", "gnad", "livedoor")
UNSPLIT = "gnad", "livedoor"
POOL, ANSWERS, AT_A_TIME = 5000, 300, 5
DRAWS = range(1, 4)
SEEDS = range(1, 6)
IN_FILE, QUIT_AFTER = 100, 200


def single(corpus: Corpus) -> Corpus:
    """The documents that have one label, and are in scope."""
    corpus = corpus[np.array([len(labels) == 1 and labels != ["oos"] for labels in corpus.y])]
    return Corpus(corpus.X, np.array([labels[0] for labels in corpus.y], object))


def pool_and_test(folder: Path, name: str, seed: int) -> tuple[Corpus, Corpus]:
    if name in UNSPLIT:
        corpus = single(read_texts(folder, name)).shuffled(seed)
        n = min(len(corpus) * 7 // 10, POOL)
        return corpus[:n], corpus[n:]
    train, test = (single(read_texts(folder, name, split)) for split in ("train", "test"))
    return train.shuffled(seed)[:POOL], test


def at_random(model: TextClassifier, pool: Corpus, seed: int) -> None:
    model.fit(pool.X[:ANSWERS], pool.y[:ANSWERS])


def by_suggest(model: TextClassifier, pool: Corpus, seed: int) -> None:
    left = np.arange(len(pool))
    for _ in range(ANSWERS // AT_A_TIME):
        picks = model.suggest(pool.X[left], AT_A_TIME)
        model.partial_fit(pool.X[left[picks]], pool.y[left[picks]])
        left = np.delete(left, picks)


class InMemoryLearner:
    """The loop's model and log, kept in memory."""

    def __init__(self, model: TextClassifier) -> None:
        self.model, self.log = model, list[dict[str, Any]]()

    def read(self, document: Document) -> str:
        return document.text

    def answer(self, question: Question, label: Any) -> None:
        """Learn a label as the store has a model do."""
        model, x = self.model, self.read(question.document)
        is_right = bool(model._class_sizes()) and model.predict([x]).tolist() == [label]
        self.log.append(make_entry(question, str(label), missed=not is_right))
        if question.sampling == "drawn":
            model.partial_fit([x], [label])
        else:
            model._learn_picked(x, label)


@contextmanager
def stored_pool(
    path: str, model: TextClassifier, documents: list[Document]
) -> Iterator[tuple[LabelledTextModel, Pool]]:
    """Open a pool as `cautious label` does. A model that is stored there takes this one's place."""
    file = PoolFile("texts", documents, documents, lambda document: document.text, {}, ())
    with open_files(path, str) as files:
        labelled = files.start(model if files.model is None else files.model, file)
        yield labelled, Pool(labelled, file, 1)


def documents_of(texts: Any) -> list[Document]:
    return [Document(i, str(i), text, ()) for i, text in enumerate(texts)]


def by_loop(model: TextClassifier, pool: Corpus, seed: int, most: float = ANSWERS) -> LabellingLoop:
    loop = LabellingLoop(learner := InMemoryLearner(model), documents_of(pool.X), seed)
    while len(learner.log) < most and (question := loop.ask()):
        learner.answer(question, pool.y[question.document.line])
    return loop


def accuracies(folder: Path, name: str, make: Callable[[], TextClassifier]) -> list[float]:
    scores = []
    for seed in DRAWS:
        pool, test = pool_and_test(folder, name, seed)
        for way in at_random, by_suggest, by_loop:
            way(model := make(), pool, seed)
            scores.append(100 * model.score(test.X, test.y))
    return np.reshape(scores, (len(DRAWS), -1)).mean(axis=0).tolist()


def print_accuracies(title: str, scores: dict[str, list[float]]) -> None:
    rows = [[name, *(f"{score:.1f}" for score in row)] for name, row in scores.items()]
    print_table(title, ["", "At random", "By suggest", "By cautious label"], rows)


def words(folder: Path, targets: Targets) -> None:
    scores = {name: accuracies(folder, name, TextClassifier) for name in INTENTS + OTHERS}
    for name, (chance, *others) in scores.items():
        for way, score in zip(("suggest", "label"), others, strict=True):
            targets.at_least(f"{name}: {way} over random", score - chance, 5 * (name in INTENTS))
    print_accuracies(f"% accuracy after {ANSWERS} answers", scores)


def encoded(folder: Path, targets: Targets) -> None:
    scores = {n: accuracies(folder, n, lambda: TextClassifier(encoder=ENCODER)) for n in INTENTS}
    for way, score in zip(("suggest", "label"), scores["banking77"][1:], strict=True):
        targets.at_least(f"banking77: {way} with an encoder", score, 81)
    print_accuracies(f"% accuracy after {ANSWERS} answers, with an encoder", scores)


def tickets(n: int, seed: int, *, clear: bool = False) -> Corpus:
    """As in examples/tickets.csv, where one in six names nothing of its class, or without those."""
    rng, rows = random.Random(seed), []
    while len(rows) < n:
        _, text, label = map(str, ticket(rng, 1))
        if not clear or any(cue in text.lower() for cues in TICKETS[label] for cue in cues):
            rows.append((text, label))
    return Corpus(*np.array(rows, object).T)


def with_a_rare_class(intents: Corpus, seed: int) -> Corpus:
    """Five of the intents, of which one is reduced to 4% of the pool."""
    intents = intents.shuffled(seed)
    rare, *common = [*dict.fromkeys(intents.y)][:5]
    rows = np.flatnonzero(np.isin(intents.y, common))
    return intents[np.r_[rows, np.flatnonzero(intents.y == rare)[: len(rows) // 24]]]


def stopped(pool: Corpus, seed: int) -> list[float]:
    loop = by_loop(model := TextClassifier(), pool, seed, np.inf)
    asked, done = {entry["text"] for entry in loop.learner.log}, loop.progress()
    is_left = np.array([text not in asked for text in pool.X])
    is_wrong = (model.predict(pool.X) != pool.y) & is_left
    names, sizes = np.unique(pool.y, return_counts=True)
    missed = is_wrong[pool.y == names[sizes.argmin()]].sum()
    return [len(asked), is_left.sum(), is_wrong.sum(), *done[2:], sizes.min(), missed]


def stopping(folder: Path, targets: Targets) -> None:
    banking, news, japanese = (
        single(read_texts(folder, name)) for name in ("banking77", "reuters-top10", "livedoor")
    )
    pools: dict[str, Callable[[int], Corpus]] = {
        "400 tickets": lambda seed: tickets(400, seed),
        "2,000 clear tickets": lambda seed: tickets(2000, seed, clear=True),
        "Five Banking77 intents, one rare": lambda seed: with_a_rare_class(banking, seed),
        "1,000 Reuters stories": lambda seed: news.shuffled(seed)[:1000],
        "1,000 livedoor articles": lambda seed: japanese.shuffled(seed)[:1000],
    }
    table = []
    for name, pool in pools.items():
        given, left, *others = np.transpose([stopped(pool(seed), seed) for seed in SEEDS])
        wrong, sampled, failed, rarest, missed = np.sum(others, axis=1)
        shares = 100 * np.array([wrong / left.sum(), failed / sampled, missed / rarest])
        counts = f"{np.median(given):.0f} ({given.min()} to {given.max()})"
        table.append(
            [name, counts, f"{np.median(left):.0f}", *(f"{share:.1f}" for share in shares)]
        )
        targets.at_most(f"{name}: error in the rest", shares[0], 5)
    header = [
        "Answers",
        "Rows left",
        "% of those wrong",
        "% of random samples wrong",
        "% of rarest missed",
    ]
    print_table("cautious label, from no labels until it stops", ["", *header], table)


def after_file_labels(pool: Corpus, seed: int, *, fits: bool) -> list[int]:
    """The answers, rows left and mistakes among them, if the pool's first rows have labels."""
    model, given, rest = TextClassifier(random_state=seed), pool[:IN_FILE], pool[IN_FILE:]
    if fits:  # as the command does
        model.fit(pool.X, [*given.y, *[None] * len(rest)])
    else:
        model.partial_fit(given.X, given.y)
    asked = {entry["text"] for entry in by_loop(model, rest, seed, np.inf).learner.log}
    left = rest[np.array([text not in asked for text in rest.X])]
    return [len(asked), len(left), (model.predict(left.X) != left.y).sum()]


def written_rows(model: TextClassifier, texts: Any, log: Any) -> list[dict[str, str]]:
    """The rows of the file that `cautious label -o` writes."""
    documents, file = documents_of(texts), io.BytesIO()
    logged = {entry["text"]: (entry["label"],) for entry in log}
    labelled = [row._replace(labels=logged.get(row.text, ())) for row in documents]
    results = Results(CsvWriter(file, ""), file)
    write_labelled_pool(results, model, lambda row: row.text, documents, labelled)
    return list(csv.DictReader(io.StringIO(file.getvalue().decode())))


def after_quitting(pool: Corpus, seed: int) -> list[float]:
    """The % accuracy on the other rows of the loop's model, and of the labels that are written."""
    model = TextClassifier(random_state=seed)
    rows = written_rows(model, pool.X, by_loop(model, pool, seed, QUIT_AFTER).learner.log)
    is_left = np.array([row["given"] == "false" for row in rows])
    written = np.array([row["label"] for row in rows], object)
    return [100 * np.mean((y == pool.y)[is_left]) for y in (model.predict(pool.X), written)]


def blanks(folder: Path, targets: Targets) -> None:
    """What folds and the pool's blank rows add, at the start and at the end."""
    names = "banking77", "clinc150", "20newsgroups", "reuters-top10"
    corpora = {name: single(read_texts(folder, name)) for name in names}
    pools: dict[str, Callable[[int], Corpus]] = {
        "400 tickets": lambda seed: tickets(400, seed),
        "Five Banking77 intents, one rare": lambda seed: with_a_rare_class(
            corpora["banking77"], seed
        ).shuffled(seed),
        "1,000 Reuters stories": lambda seed: corpora["reuters-top10"].shuffled(seed)[:1000],
    }
    table = []
    for name, pool in pools.items():
        table.append([name])
        for fits in False, True:
            runs = [after_file_labels(pool(seed), seed, fits=fits) for seed in SEEDS]
            given, left, wrong = np.transpose(runs)
            error = 100 * wrong.sum() / left.sum()
            table[-1] += [f"{np.median(given):.0f}", f"{error:.1f}"]
        targets.at_most(f"{name}: error in the rest, after a fit", error, 5)
    header = ["", "Answers without a fit", "% wrong", "Answers with it", "% wrong"]
    print_table(f"cautious label, from {IN_FILE} labels in the file until it stops", header, table)

    table = []
    for name, corpus in corpora.items():
        runs = [after_quitting(corpus.shuffled(seed)[:1500], seed) for seed in DRAWS]
        before, after = np.mean(runs, axis=0)
        table.append([name, f"{before:.1f}", f"{after:.1f}"])
        targets.at_least(f"{name}: the gain from the refit", after - before, -0.5)
    title = f"% accuracy on the rest of 1,500 texts, on quitting after {QUIT_AFTER} answers"
    print_table(title, ["", "The loop's model", "The labels written"], table)


def speed(folder: Path, targets: Targets) -> None:
    """From an answer, which is learned and saved, to the next question."""
    parts = [single(read_texts(folder, name)) for name in INTENTS]
    X, y = (np.concatenate([getattr(part, name) for part in parts]) for name in "Xy")
    X, y = np.r_[X, X + ", please"][:50_000], np.r_[y, y][:50_000]
    rows = []
    for name, parameters in {"No encoder": {}, "Encoder": {"encoder": ENCODER}}.items():
        model, times = TextClassifier(**parameters), []
        with (
            tempfile.TemporaryDirectory() as scratch,
            stored_pool(f"{scratch}/model", model, documents_of(X)) as (labelled, pool),
        ):
            while len(times) < ANSWERS and (questions := pool.next_questions(1)):
                [(id, question)] = questions.items()
                start = time.process_time()
                asyncio.run(labelled.give([GivenLabel(y[question.document.line], id)]))
                asyncio.run(labelled.manager.save())
                pool.next_questions(1)
                times.append(time.process_time() - start)
        rows.append([name, f"{np.median(times):.3f}", f"{max(times):.3f}"])
    targets.at_most("The slowest question with an encoder, in seconds", max(times), 0.2)
    print_table("Seconds to the next question, among 50,000 texts", ["", "Median", "Most"], rows)


if __name__ == "__main__":
    run_parts(__doc__, words, encoded, stopping, blanks, speed)

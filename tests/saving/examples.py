"""A small model of each kind, with every part that a file can hold.

``python -m tests.saving.examples FOLDER`` writes the files that a new format must keep. Those of an
earlier format are never written again, and the data below never changes.
"""

import json
import sys
import warnings
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

import cautious
from cautious import ICC, KNN, PGCC, Graph, NaiveBayes, NodeClassifier

# Plain arithmetic, since NumPy may change what its generators draw.
ROWS = np.arange(90)
Y = np.array(["red", "green", "blue"])[ROWS % 3]
TEXTS = [
    f"{y} thing{i % 7} part{i * i % 11} caf\u00e9 \u6771\u4eac{i % 3}" for i, y in enumerate(Y)
]
COUNTS = (ROWS[:, None] * np.arange(1, 13) % 5) + 4 * (ROWS[:, None] % 3 == np.arange(12) % 3)
RECORDS = [
    {"subject": f"about {y}", "body": text, "plan": "abc"[i % 5 % 3], "seats": i * 7 % 40}
    | {"opened": date(2025, 1 + i % 12, 1 + i % 28)}
    for i, (y, text) in enumerate(zip(Y.tolist(), TEXTS, strict=True))
]
TAGS = [[y, "odd"][: i % 3 + i % 2] for i, y in enumerate(Y[ROWS // 3].tolist())]
FIRST_FORMAT = {"TextTagger": 2, "TextClassifier-records": 2, "TextClassifier-lists": 2}
FIRST_FORMAT |= {"EventClassifier": 3, "TextClassifier-weak": 3}
EVENTS = [
    {"time": i // 2, "payer": i % 9, "payee": i * i % 11, "amount": i % 3 + i % 5 / 8, "memo": y}
    for i, y in enumerate(Y[ROWS % 7].tolist())
]


def graph(n=90):
    rows = ROWS[:n]
    frame = pd.DataFrame(
        {
            "text": [text if i % 4 == 0 else "no clue at all" for i, text in enumerate(TEXTS[:n])],
            "size": np.where(rows % 8, rows * 37 % 17 - 5.5 + rows % 3, np.nan),
            "flag": rows % 2,
            "count": rows * 7 % 5,
            "group": pd.Categorical(rows % 4),
        }
    )
    ids = [f"n{i}" for i in rows]
    pairs = {
        name: [(ids[i], ids[i + step]) for i in rows[:-step]] for name, step in (("a", 3), ("b", 6))
    }
    return Graph(pairs, frame, ids=ids)


def fitted():
    streams = {
        "MaxI": cautious.MaxI(mode="abstain", threshold=0.01, classes=["red"]),
        "Perceptron": cautious.Perceptron(b=5.0, random_state=0),
        "PassiveAggressive": cautious.PassiveAggressive(C=0.5, random_state=0),
        "AROW": cautious.AROW(average=True, random_state=0),
        "TextClassifier": cautious.TextClassifier(max_error=0.2, budget=0.6, random_state=0),
    }
    for model in streams.values():
        model.run(documents(model)[:60], Y[:60])
    streams["TextTagger"] = cautious.TextTagger(max_error=0.3, random_state=0)
    streams["TextClassifier-records"] = cautious.TextClassifier(columns={}, random_state=0)
    streams["TextClassifier-lists"] = cautious.TextClassifier(max_memory=2**18, random_state=0)
    streams["TextClassifier-lists"].partial_fit(["one"] * 256, [f"c{i}" for i in range(256)])
    for name in [name for name in streams if name in FIRST_FORMAT]:
        streams[name].run(documents(streams[name])[:60], labels(streams[name])[:60])
    weak = cautious.TextClassifier(max_error=0.3, use_unlabelled=False, random_state=0)
    true_labels = [*Y[:32], *[None] * 48]  # so the rows that come next have been learned
    streams["TextClassifier-weak"] = weak.fit(TEXTS[:80], true_labels, weak_labels=Y[:80])
    graphs = {
        "ICC": ICC(NaiveBayes(relational="proportion")),
        "ICC-KNN": ICC(KNN(k=3), n_iter=4),
        "PGCC": PGCC(n_iter=50, burn_in=5, random_state=0),
        "NodeClassifier": NodeClassifier(max_error=0.2, random_state=0),
    }
    graphs = {name: m.fit(graph().nodes[:60], Y[:60]) for name, m in graphs.items()}
    return streams | graphs | {"EventClassifier": fitted_on_events()}


def fitted_on_events():
    related = {
        "logins": [{"time": i, "payer": i % 7, "failures": i % 4} for i in range(40)],
        "payees": [{"payee": i, "limit": i % 4} for i in range(9)],
    }
    model = cautious.EventClassifier(
        time="time", keys=["payer", "payee"], label_delay=2, max_error=0.3, random_state=0
    )
    with warnings.catch_warnings(action="ignore"):  # the amount tells every label
        model.fit(EVENTS[:50], Y[:50], related)
    for row in range(50, 60):
        model.add(row, EVENTS[row])
        model.learn(row, Y[row])
    return model


def documents(model):
    if not hasattr(model, "columns"):
        return COUNTS
    return TEXTS if model.columns is None else RECORDS


def labels(model):
    return TAGS if isinstance(model, cautious.TextTagger) else Y


def behaviour(model):
    """What a model does next, as JSON data. A stream model goes on learning."""
    if hasattr(model, "run"):
        # What a model remembers of weak labels lasts only until it learns again.
        has_weak_labels = getattr(model._fitted, "remembered_rows", None)
        with warnings.catch_warnings(action="ignore"):  # few of the rows are not near copies
            assessment = model.assess(TEXTS, weak_labels=Y) if has_weak_labels else None
        trace = model.run(documents(model)[60:], labels(model)[60:])
        predicted = [" ".join(g) if type(g) is tuple else g for g in trace.labels]
        facts = [
            np.array(predicted, object),
            trace.abstained,
            trace.asked,
            1 / (1 + trace.uncertainty),
        ]
        facts.append([model.n_seen_, model.n_learned_])
        if assessment:
            facts += [assessment.probabilities, assessment.abstained]
    elif isinstance(model, cautious.EventClassifier):
        with warnings.catch_warnings(action="ignore"):  # some rows are far past the labels
            found = model.assess(EVENTS[60:])
        facts = [found.probabilities, found.abstained, model.decide(EVENTS[60]).scores]
    else:
        same, other = graph().nodes[60:70], graph(80).nodes[60:70]
        facts = [model.predict_proba(same), model.predict_proba(other, model.known_)]
        facts += [model.predict_proba(other, {}), sorted(model.known_.items())]
        if isinstance(model, NodeClassifier):
            with warnings.catch_warnings():  # one end of a chain is labelled
                warnings.filterwarnings("ignore", "the labelled nodes are unlike")
                facts += [model.abstains(same), model.class_links_, model.estimated_accuracy_]
    return [np.asarray(fact).tolist() for fact in (repr(model), model.classes_, *facts)]


if __name__ == "__main__":
    folder, expected = Path(sys.argv[1]), {}
    for name, model in fitted().items():
        model.save(folder / f"{name}.cautious")
        expected[name] = behaviour(model)
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")

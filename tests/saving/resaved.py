"""A `NodeClassifier` of format 1 that a later release has loaded and saved again.

Such a file has the later format, but lacks what format 1 never measured: the covariates of the
held-out nodes. ``python -m tests.saving.resaved FOLDER`` writes it, under the release in question.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np

import cautious

from .examples import Y, graph

ORIGINAL = Path(__file__).parent / "format-1" / "NodeClassifier.cautious"
MANY_KNOWN = {f"n{i}": str(Y[i]) for i in range(60)}
#: So few that the cold-start stack serves every node, even the neighbours of these.
FEW_KNOWN = {f"n{i}": str(Y[i]) for i in (58, 59, 60, 72)}
NEW_NODE = {"text": "no clue at all", "size": 2.5, "flag": 1, "count": 3, "group": 2}
NEW_LINKS = {"a": ["n58", "n61"], "b": ["n55"]}


def predictions(model):
    """Return what the model says of the fitted graph and of a new one, as JSON data."""
    new = graph(80)
    facts = [model.predict_proba(graph().nodes[60:])]
    for known in (MANY_KNOWN, FEW_KNOWN, {}):
        with warnings.catch_warnings():  # one end of a chain is labelled
            warnings.filterwarnings("ignore", "the labelled nodes are unlike")
            assessment = model.assess(new.nodes[61:], known)
            decision = model.scorer(new, known).decide(NEW_NODE, NEW_LINKS)
        explanation = model.explain(new.nodes[61:62], known)
        facts += [
            model.predict_proba(new, known),
            assessment.labels,
            assessment.confidence,
            [decision.label, explanation.label, explanation.runner_up],
            [decision.uncertainty, explanation.probability],
        ]
    return [np.asarray(fact).tolist() for fact in facts]


if __name__ == "__main__":
    folder = Path(sys.argv[1], "resaved")
    folder.mkdir(exist_ok=True)
    cautious.load(ORIGINAL).save(folder / ORIGINAL.name)
    expected = {ORIGINAL.stem: predictions(cautious.load(folder / ORIGINAL.name))}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")

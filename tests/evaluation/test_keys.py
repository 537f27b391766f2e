"""The tools of evaluation, on a table with keys and on positives alone."""

import numpy as np
import pytest

from cautious import Graph, NodeClassifier
from cautious.evaluation import LinkFolds, evaluate, suspect_labels

GROUP = np.arange(600) // 6
Y = np.where(GROUP % 5, "ok", "fraud").astype(object)
ROWS = [{"device": group, "site": "web"} for group in GROUP.tolist()]
NODES = Graph.from_table(ROWS, keys=["device", "site"]).nodes
POSITIVES = np.where((Y == "fraud") & (np.random.default_rng(0).random(600) < 0.6), Y, None)


def test_folds_keep_small_groups_whole_beside_a_value_that_all_share():
    for _, test in LinkFolds(4, random_state=0).split(NODES):
        assert set(np.bincount(GROUP[test]).tolist()) == {0, 6}


def test_positives_that_share_a_key_with_no_other_are_the_first_suspects():
    y = POSITIVES.copy()
    y[7] = "fraud"
    suspects = suspect_labels(
        NodeClassifier(rest="ok", max_miss={"ok": 0.5}, random_state=0), NODES, y
    )
    is_alone = (y == "fraud") & (np.bincount(GROUP, y == "fraud")[GROUP] == 1)
    assert is_alone[7] and is_alone[suspects[: is_alone.sum()]].all()
    assert set(y[suspects]) == {"fraud"}


@pytest.mark.filterwarnings("ignore:the labelled nodes are unlike")
def test_scoring_positives_alone_warns():
    model = NodeClassifier(rest="ok", random_state=0).fit(NODES, POSITIVES)
    blank = np.equal(POSITIVES, None)
    assert evaluate(model, NODES[blank], Y[blank]).classes["fraud"].average_precision > 0.9
    with pytest.warns(UserWarning, match="no row that is scored has the label 'ok'"):
        evaluate(model, NODES[blank], np.where(Y == "fraud", Y, None)[blank])

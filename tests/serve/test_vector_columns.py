"""Columns of vectors over HTTP."""

import pandas as pd
import pytest

from cautious import EventClassifier, TextClassifier

from ..test_vector_columns import LONG, SHORT, table
from .conftest import crash, serving


@pytest.mark.parametrize(("length", "has_time"), [(SHORT, False), (LONG, False), (SHORT, True)])
def test_a_served_model_takes_its_vectors_as_arrays(length, has_time):
    X, y = table(length)
    row = {"shop": "a"}
    model = TextClassifier()
    if has_time:
        X["at"] = pd.date_range("2025-01-01", periods=len(X), freq="h")
        row["at"] = "2025-03-01"
        model = EventClassifier(time="at", keys=["shop"])
    model.fit(X, y).save("m")
    up, down = [2] * length, [-2.5] * length
    with serving() as client:
        decisions = client.decide([row | {"v": up}, row | {"V": str(down)}, row | {"v": None}])
        assert [decision["label"] for decision in decisions[:2]] == ["up", "down"]
        labels = zip(decisions, ["up", "down", "up"], strict=True)
        client.label([{"id": decision["id"], "label": label} for decision, label in labels])
        for wrong in {"v": [1.5, 2]}, {"v": [[1]]}, {"v": "high"}, {"v": up, "shop": [[1]]}:
            for path in "/decide", "/labels":
                assert client.post(path, json=row | wrong | {"label": "up"}).status_code == 422
        schemas = client.get("/openapi.json").json()["components"]["schemas"]
        assert schemas["RecordBody"]["properties"]["v"]["maxItems"] == length
        of_texts = [] if has_time else ["/review/groups", "/review/suspects"]
        for path in "/export", "/review/overview", *of_texts:
            assert client.get(path).status_code == 200
        assert client.post("/review/seat/a").status_code == 200
        copy = crash()
    with serving(copy) as client:
        assert client.decide(row | {"v": up})["label"] == "up"

"""Dask, on a real cluster of two processes on loopback."""

import copy
import os
from pathlib import Path

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster
from scipy import sparse

from cautious import AROW, MaxI, TextClassifier, TextTagger
from cautious._text.term_table import TermTable
from cautious.integrations.dask import assess, fit, predict

from ..backends import assert_same
from ..stream.examples import texts, topics

X, Y = topics(1200, n_classes=9)
WHOLE = MaxI().fit(X, Y)
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            worker_dashboard_address="127.0.0.1:0",
            silence_logs=50,
            **loopback,
        ) as cluster,
        Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


def parts(values, n=20):
    return [dask.delayed(part, traverse=False) for part in np.array_split(values, n)]


def collections():
    order = np.argsort(Y)  # so that most partitions hold one class
    dicts = [dict(enumerate(x)) for x in X.tolist()]
    yield da.from_array(X[order], chunks=(70, 16)), da.from_array(Y[order], chunks=70)
    yield db.from_sequence(dicts, npartitions=5), db.from_sequence(Y.tolist(), npartitions=5)
    yield [dask.delayed(sparse.csr_array)(part) for part in parts(X)], parts(Y)


@pytest.mark.parametrize(("rows", "labels"), list(collections()), ids=["array", "bag", "delayed"])
def test_a_fit_over_partitions_is_the_fit_of_the_whole(client, rows, labels):
    model = fit(MaxI(mode="active"), rows, labels, scheduler=client)
    assert (model.mode, model.n_learned_) == ("active", 1200)
    assert_same(model.decision_function(X), WHOLE.decision_function(X))


@pytest.mark.parametrize("method", ["predict", "predict_proba", "abstains"])
def test_any_stream_model_predicts_as_it_was_when_asked(client, method):
    words, y = texts()
    model = TextClassifier().fit(words, y.astype(str))
    lazy, expected = (
        predict(model, db.from_sequence(words, npartitions=7), method=method),
        getattr(model, method)(words),
    )
    model.partial_fit(words, ["changed"] * len(y))
    assert_same(lazy.compute(scheduler=client), expected)


class Counting:
    """Leaves a mark each time that it arrives in a process."""

    def __setstate__(self, state):
        super().__setstate__(state)
        with Path(self.folder, str(os.getpid())).open("a") as file:
            file.write("x")


class Counted(Counting, AROW):
    pass


class CountedText(Counting, TextClassifier):
    pass


def test_the_model_reaches_each_worker_once(client, tmp_path):
    model = Counted().fit(X, Y)
    model.folder = tmp_path
    lazy = predict(model, da.from_array(X, chunks=(20, -1)))
    assert lazy.shape == (1200,) and (lazy.compute(scheduler=client) == model.predict(X)).all()
    arrivals = [tmp_path / str(pid) for pid in client.run(os.getpid).values()]
    assert {path.read_text() for path in arrivals if path.exists()} == {"x"}


def fatal_once(part, mark):
    if not mark.exists():
        mark.touch()
        os._exit(1)
    return part


def test_a_worker_killed_midway_changes_no_result(client, tmp_path):
    def with_a_kill(name):
        rows = parts(X)
        rows[12] = dask.delayed(fatal_once)(rows[12], tmp_path / name)
        return rows

    calm = fit(MaxI(), parts(X), parts(Y), scheduler=client)
    model = fit(MaxI(), with_a_kill("fit"), parts(Y), scheduler=client)
    np.testing.assert_array_equal(model.decision_function(X), calm.decision_function(X))
    client.wait_for_workers(2)
    assert (
        predict(model, with_a_kill("predict")).compute(scheduler=client) == WHOLE.predict(X)
    ).all()
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit(AROW(), parts(X), parts(Y)), "only MaxI"),
        (lambda: fit(MaxI(), parts(X), parts(Y, 3)), "partition them alike"),
        (lambda: fit(MaxI(), X, Y), "must be a Dask collection"),
        (lambda: fit(MaxI(), parts(X), parts(np.full(1200, None))), "no label"),
        (lambda: predict(WHOLE, parts(X), method="predict_proba"), "cannot answer"),
        (lambda: predict(MaxI(), parts(X)), "not fitted"),
        (lambda: assess(WHOLE, parts(X)), "must be a TextClassifier"),
        (lambda: assess(TextClassifier(), partitioned(TRAFFIC, 2)), "not fitted"),
        (lambda: assess(text_model("texts"), partitioned(TRAFFIC, 2)), "with on="),
        (lambda: predict(text_model("texts"), partitioned(TRAFFIC, 2), on="body"), "'body'"),
        (lambda: assess(text_model("texts"), partitioned(TRAFFIC, 2), keep=["label"]), "rename"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("kind", ["array", "bag", "frame"])
def test_rows_keep_their_labels_when_a_shared_source_varies_in_order(kind):
    calls = []

    def load(_):
        calls.append(None)
        y = np.random.default_rng(len(calls)).permutation(200) % 2
        return np.c_[np.eye(2, dtype=int)[y], y]

    if kind == "array":
        table = da.concatenate(
            [da.from_delayed(dask.delayed(load)(i), (200, 3), int) for i in (0, 1)]
        )
        rows, labels = table[:, :2], table[:, 2]
    elif kind == "bag":
        table = db.from_sequence([0, 1], npartitions=2).map(load).flatten()
        rows, labels = table.map(lambda row: dict(enumerate(row[:2]))), table.pluck(2)
    else:
        meta = pd.DataFrame(np.zeros((0, 3), int), columns=list("aby"))
        table = dd.from_map(lambda i: pd.DataFrame(load(i), columns=list("aby")), [0, 1], meta=meta)
        rows, labels = table[["a", "b"]], table["y"]
    model = fit(MaxI(), rows, labels, scheduler="sync")
    assert model.mutual_information() == pytest.approx(np.log(2)) and len(calls) == 2


@pytest.mark.parametrize(
    "labels", [[["a"], ["b", "c"], [], ["a"]], [[1], [2, 3], [1], [2]], [("a",), ("b", "c")] * 2]
)
def test_lists_of_labels_in_a_frame_are_learned_or_refused_but_never_taken_as_strings(labels):
    def fitted(convert):
        with dask.config.set({"dataframe.convert-string": convert}):
            table = dd.from_pandas(frame, npartitions=2)
            return fit(MaxI(), table[["u", "v"]], table["y"], scheduler="sync")

    frame = pd.DataFrame({"u": [3, 0, 1, 2], "v": [0, 2, 4, 1], "y": labels})
    with pytest.raises(ValueError, match="convert-string"):
        fitted(True)
    model, whole = fitted(False), MaxI().fit(frame[["u", "v"]], labels)
    assert model.classes_.tolist() == sorted({label for row in labels for label in row})
    assert_same(*(m.decision_function(frame[["u", "v"]]) for m in (model, whole)))


def test_one_class_gets_its_warning_though_others_are_declared():
    with pytest.warns(UserWarning, match="only one class"):
        fit(MaxI(classes=[0, 1]), parts(X), parts(Y * 0), scheduler="sync")


WORDS, TOPICS = texts(1500, signal=0.3)
TABLE = pd.DataFrame({"text": WORDS, "size": TOPICS + np.arange(1500) % 5, "unread": 0.5})
# Out-of-scope rows come last, so that the partitions are unlike each other.
TRAFFIC = TABLE[900:].copy()
TRAFFIC.loc[1350:, "text"] = [f"{text[:12]} zq{i} xk{i}" for i, text in enumerate(WORDS[1350:])]
KINDS = "texts", "records", "misses", "no target", "tags", "indicator"


def text_model(kind):
    rows, y = WORDS[:900], TOPICS[:900]
    if kind == "tags":
        return TextTagger(max_error=0.1).fit(rows, [[f"t{k}", "low"][: 1 + (k < 2)] for k in y])
    if kind == "indicator":
        return TextTagger(max_error=0.1).fit(rows, sparse.csr_array(np.eye(4, dtype=int)[y]))
    targets = {"misses": {"max_miss": {1: 0.03}}, "no target": {}}.get(kind, {"max_error": 0.05})
    return TextClassifier(**targets).fit(
        *((TABLE[:900][["text", "size"]], y.astype(str)) if kind == "records" else (rows, y))
    )


def partitioned(frame, n):
    return dd.from_pandas(frame, npartitions=n)


def assert_assessed(result, model, rows):
    whole = model.assess(rows)
    assert result["label"].tolist() == whole.labels.tolist()
    assert result["reason"].fillna("").tolist() == [reason or "" for reason in whole.reasons]
    np.testing.assert_array_equal(result["abstain"], whole.abstained)
    np.testing.assert_array_equal(result["confidence"], whole.confidence)
    if whole.doubtful is not None:
        assert result["doubtful"].tolist() == [model.classes_[d].tolist() for d in whole.doubtful]


@pytest.mark.parametrize("kind", KINDS)
def test_who_abstains_does_not_depend_on_the_partitions(kind):
    model, on = text_model(kind), None if kind == "records" else "text"
    rows = TRAFFIC[on or ["text", "size"]]
    expected = model.abstains(rows)
    assert kind == "no target" or 0.05 < expected.mean() < 0.95
    for n in (1, 3, 20):
        table = partitioned(TRAFFIC, n)
        result = assess(model, table, on=on).compute(scheduler="threads")
        assert_assessed(result, model, rows)
        assert result.index.equals(TRAFFIC.index)
        assert_same(predict(model, table, method="abstains", on=on).compute(), expected)


def test_partitions_judged_apart_would_abstain_on_other_rows():
    model, rows = text_model("texts"), TRAFFIC["text"].to_numpy()
    apart = np.concatenate([model.abstains(part) for part in np.array_split(rows, 3)])
    assert (apart != model.abstains(rows)).any()


@pytest.mark.parametrize("kind", ["records", "tags", "indicator"])
def test_empty_partitions_and_every_form_of_answer(kind):
    model, on = text_model(kind), None if kind == "records" else "text"
    table, rows = partitioned(TRAFFIC, 6), TRAFFIC[TRAFFIC.index > 1250][on or ["text", "size"]]
    table = table.map_partitions(lambda part: part[part.index > 1250])
    assert_assessed(assess(model, table, on=on).compute(scheduler="sync"), model, rows)
    expected = model.predict(rows)
    expected = expected.toarray() if kind == "indicator" else expected
    result = predict(model, table, on=on).compute(scheduler="sync")
    assert [[*row] for row in result] == [[*row] for row in expected]
    result = predict(model, table, method="predict_proba", on=on).compute(scheduler="sync")
    assert_same(result, model.predict_proba(rows))


def test_a_bag_of_texts_and_a_series_with_a_repeating_index_are_assessed():
    model, rows = text_model("texts"), TRAFFIC["text"].tolist()
    series = partitioned(pd.Series(rows, np.arange(600) // 7), 4)
    for collection in (db.from_sequence(rows, npartitions=4), series):
        assert_assessed(assess(model, collection).compute(scheduler="sync"), model, rows)


def test_a_thread_that_is_overtaken_while_it_indexes_the_model_still_finds_the_words(monkeypatch):
    def overtaken(table):
        monkeypatch.undo()
        model._snapshot().predict(rows)
        return table.free_slots()

    model, rows = copy.copy(text_model("texts")), WORDS[900:1000]
    monkeypatch.setattr(TermTable, "free_slots", overtaken)
    assert_same(model._snapshot().predict_proba(rows), text_model("texts").predict_proba(rows))


def test_a_parquet_folder_is_scored_into_another_with_one_model_a_worker(client, tmp_path):
    partitioned(TRAFFIC, 12).to_parquet(tmp_path / "in")
    model = CountedText(max_error=0.05).fit(WORDS[:900], TOPICS[:900].astype(str))
    model.folder = tmp_path
    result = assess(model, tmp_path / "in", on="text", keep=["size"])
    result.to_parquet(tmp_path / "out", compute_kwargs={"scheduler": client})
    written = pd.read_parquet(tmp_path / "out").sort_index()
    assert_assessed(written, model, TRAFFIC["text"])
    assert written["size"].equals(TRAFFIC["size"]) and "text" not in written
    arrivals = [tmp_path / str(pid) for pid in client.run(os.getpid).values()]
    assert {path.read_text() for path in arrivals if path.exists()} == {"x"}


def test_tags_are_written_to_parquet_as_lists(tmp_path):
    model = text_model("tags")
    schema = pa.schema({"label": pa.list_(pa.string()), "abstain": pa.bool_()})
    result = assess(model, partitioned(TRAFFIC, 3), on="text")[schema.names]
    result.to_parquet(tmp_path, schema=schema, write_index=False)
    assert [*map(list, pd.read_parquet(tmp_path)["label"])] == model.predict(TRAFFIC["text"])


@pytest.mark.parametrize("kind", ["texts", "tags"])
def test_a_worker_killed_midway_changes_no_assessment(client, kind, tmp_path):
    def read(start):
        part = TRAFFIC[start : start + 30]
        return fatal_once(part, tmp_path / "killed") if start == 360 else part

    client.wait_for_workers(2)
    table, model = dd.from_map(read, range(0, 600, 30), meta=TRAFFIC[:0]), text_model(kind)
    result = assess(model, table, on="text").compute(scheduler=client)
    assert_assessed(result, model, TRAFFIC["text"])
    assert (tmp_path / "killed").exists()

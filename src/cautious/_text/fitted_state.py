"""`TextState`: all that a text model has learned, and every way in which that changes."""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from .._features.documents import Batch, read_text, take, take_documents
from .._features.records import COLUMNS, Columns, quantities
from .._features.sentence_encoder import SentenceEncoder
from .._features.vector_columns import embeddings_of
from .._io.frames import Frame
from .._online.fitted_state import StreamState
from .._persistence import schema
from .._utils.labels import Labels, labels_of, tag_rows
from .._utils.messages import warn
from ..kernels import _backend, _checks
from ..kernels._reference.text.calibration import detect_change
from ..kernels._reference.text.learning import ALLOWANCE_PER_ANSWER, MAX_ALLOWANCE
from ..kernels._reference.text.lists import cells_of
from ..kernels._reference.text.scoring import texts_of
from ..kernels._reference.text.tags import priors_of
from ..kernels._reference.text.term_table import rows_of
from ..kernels._reference.text.terms import with_fingerprint
from ..kernels._structures import (
    Array,
    DecisionArrays,
    Documents,
    Encoded,
    Flags,
    Floats,
    Int32s,
    Int64s,
    Records,
)
from ..kernels._tables import LEARNED, SEEN
from ..kernels._thresholds import PREDICTION
from ..selective._monitor import Monitor, Policy
from ..selective._results import Predictions, Status, status_of
from .boilerplate import Phrases, boilerplate_in, without_phrases
from .examples import Examples, with_embeddings
from .term_table import TermTable
from .unknown_classes import LABELLED_ROWS, LabelledRows, RecentRows
from .weak_evidence import REMEMBERED_ROWS, WEAK_EVIDENCE, RememberedRows, WeakEvidence

#: A learner's buffers are as large as its longest text, so it is cached only after short ones.
MAX_SHORT_TEXT = 2**16

# A complaint is a label that nobody asked for, among decisions that mostly get none. Complaints are
# the oddest documents, and would skew the scores that the thresholds were found on.
_HALVING_COMPLAINTS = 2.0  # once they outnumber the other labels by this many, each counts half
_MIN_COMPLAINT_WEIGHT = 0.03  # so that enough of them still win
_SETTLED_CLASS_SIZE = 20  # a class with fewer labels needs all that it can get

#: The rows of a fit describe a model until its labels have grown by this share.
_MAX_GROWTH = 0.1

_MAX_WARNINGS = 64  # in case every record brings a new column
_MAX_NAMES_SHOWN = 8  # in one message
_MAX_LOST_SHARE = 0.02  # of the words that recur. Less than that costs no accuracy that shows

#: The fields of a table's state that track the label budget.
_BUDGET_FIELDS = "latest", "n_ranked", "n_asked", "credit"
_SCHEMA = schema.record(
    dict,
    columns=schema.optional(COLUMNS),
    indicator=schema.optional(schema.checked(_checks.choice, "dense", "sparse")),
    labelled_rows=schema.optional(LABELLED_ROWS),
    scope_odds_age=schema.COUNT,
    counted_boilerplate=schema.array(np.int64, None),
    remembered_rows=schema.optional(REMEMBERED_ROWS),
    weak_evidence=schema.optional(WEAK_EVIDENCE),
)


class TextState(StreamState[TermTable]):
    """A table of terms, with the monitor of its errors and the way that it reads rows.

    It knows none of the model's parameters, and takes no lock. A method that runs the loop is given
    a `learner` that the model has bound to this state. A `source` is one row as a learner takes it.
    """

    def __init__(self, table: TermTable, seed: int, column_kinds: dict[Any, str]) -> None:
        super().__init__(table, seed)
        self.monitor = Monitor()
        self.sentence_encoder: SentenceEncoder | None = None
        self.columns: Columns | None = None  # of a model that began with records
        #: For a tagger, whether its first y was a "dense" or a "sparse" indicator.
        self.indicator: str | None = None
        self.labelled_rows: LabelledRows | None = None  # of a fit on few labels
        self.counted_boilerplate = np.zeros(0, np.int64)  # as `boilerplate_in` takes it
        self.remembered_rows: RememberedRows | None = None  # of a fit with weak labels
        self.weak_evidence: WeakEvidence | None = None

        # The rest is not saved.
        self.column_kinds = column_kinds  # the model's `columns`, for use before it begins
        #: The openings that came in the file of a released model, which is saved with them again.
        self.inherited_openings: frozenset[str] = frozenset()
        self.recent_rows = RecentRows()  # to compare with `labelled_rows`
        self.warned_topics: frozenset[Any] = frozenset()
        self.cached_learner: Any = None  # bound to the table, for the model to reuse
        self.cached_parameters: Any = None  # those that it was made for

    def __copy__(self) -> Self:
        snapshot = super().__copy__()
        snapshot.monitor = copy.copy(self.monitor)
        snapshot.recent_rows = RecentRows(self.recent_rows.age)
        snapshot.cached_learner = None
        snapshot.cached_parameters = None
        return snapshot

    @property
    def order(self) -> Int64s:
        """The class numbers in the order of `classes_`. An indicator's columns keep theirs."""
        return np.arange(len(self.index)) if self.indicator else super().order

    @property
    def examples(self) -> Examples | None:
        return self.table.examples

    @property
    def n_learned(self) -> int:
        return int(self.table.counters[LEARNED])

    @property
    def has_only_descriptions(self) -> bool:
        return not self.has_begun and self.has_learned

    def use_encoder(self, sentence_encoder: SentenceEncoder) -> None:
        """Give a new state a sentence encoder, and room for the embeddings of what it learns."""
        self.sentence_encoder = sentence_encoder
        self._make_examples(sentence_encoder.dimensions)

    def use_vectors(self, columns: Columns | None) -> None:
        """Give a new state room for the embeddings that its columns hold, if they hold any."""
        if columns and columns.embedding_length:
            if self.has_learned:
                raise ValueError("a model with descriptions cannot take a column of embeddings")
            of_texts = self.sentence_encoder.dimensions if self.sentence_encoder else 0
            self._make_examples(of_texts + columns.embedding_length)

    def _make_examples(self, dimensions: int) -> None:
        self.table.examples = Examples.empty(
            dimensions,
            self.table.max_memory,
            len(self.table.sizes),
            is_multilabel=self.table.is_multilabel,
        )

    def read_as(self, other: Self) -> None:
        """Make a new state take rows in the form that another has begun with."""
        self.has_begun = other.has_begun
        self.takes_texts = other.takes_texts
        self.n_columns = other.n_columns
        self.column_names = other.column_names
        self.columns = other.columns
        self.use_vectors(other.columns)
        self.indicator = other.indicator

    def make_room(self, labels: Sequence[Any], max_memory: int, policy: Policy) -> None:
        """Take up the model's present limits, or raise a ValueError if the labels would not fit."""
        self.table.check_room(len({*self.index, *labels}), max_memory)
        self.cached_learner = None  # it would hold on to the table's arrays after they move
        self.monitor.follow(policy, self.index)
        if max_memory != self.table.max_memory:
            self.table.set_max_memory(max_memory)
            self.drop_labelled_rows()

    # Reading rows.

    def check_columns(self, batch: Batch, model_name: str) -> None:
        if batch.n_rows:
            if not batch.is_text and (self.sentence_encoder or self.has_only_descriptions):
                raise ValueError(
                    f"a {model_name} with an encoder or descriptions cannot take counts"
                )
            if self.has_begun and batch.has_columns != bool(self.columns):
                raise ValueError(self._wrong_form_message(batch, model_name))
        super().check_columns(batch, model_name)
        if self.columns and batch.has_columns:
            self._check_column_names(batch.documents, self.columns)
            self.columns.check_vectors(batch.documents)
            self._warn_of_stray_values(batch.documents, self.columns)

    def _wrong_form_message(self, batch: Batch, model_name: str) -> str:
        """Return the error for records given to a model that began without, or the reverse."""
        if self.columns:
            given = "texts" if batch.is_text else "counts"
            return (
                f"this {model_name} began with records, so it cannot take {given}; give a table "
                f"or dicts, with columns such as {_first_names(self.columns.fields)}"
            )
        began = "texts" if self.takes_texts else "counts"
        advice = "pass strings" if self.takes_texts else "count words with CountVectorizer"
        return (
            f"this {model_name} began with {began}, so it cannot take records; {advice}, "
            "or fit it anew"
        )

    def _check_column_names(self, frame: Frame, columns: Columns) -> None:
        """Warn of columns that the model began without, and refuse a frame that has no other."""
        known = columns.names
        unknown = [name for name in frame.columns if name not in known]
        if not unknown:
            return
        names = _abridged_names(unknown)
        if len(unknown) == len(frame.columns):
            expected = _first_names(columns.fields)
            raise ValueError(f"the model reads none of {names}; it began with {expected}")
        self._warn_once(tuple(unknown), f"ignoring {names}: the model began without such a column")

    def _warn_of_stray_values(self, frame: Frame, columns: Columns) -> None:
        """Warn of a column of numbers or dates that holds something else."""
        for name, series in frame.columns.items():
            kind = columns.fields[name].kind if name in columns.fields else None
            if kind not in ("number", "date") or series.type == kind:
                continue
            topic = name, kind
            if topic in self.warned_topics:
                continue
            _, is_stray = quantities(series, columns.fields[name].type, name)
            if is_stray is not None:
                first_stray = series.values[is_stray][0]
                self._warn_once(
                    topic,
                    f"column {name!r} is read as {kind}s, but holds {first_stray!r:.50}; such a "
                    "value counts as a category",
                )

    def columns_for(self, batch: Batch) -> Columns:
        """Return how to read some records. With only descriptions, they are read as they come."""
        return self.columns or provisional_columns(batch.documents, self.column_kinds)

    def with_terms(self, batch: Batch) -> Batch:
        """Return a batch with any records turned into their texts and terms."""
        if not batch.has_columns:
            return batch
        records = self.columns_for(batch).encode(batch.documents, self.tokenizer)
        return batch._replace(documents=records)

    def encoded(self, batch: Batch) -> Batch:
        frame = batch.documents if batch.has_columns else Frame({}, batch.n_rows)
        batch = self.with_terms(batch)
        if not self.examples:
            return batch
        documents = batch.documents if batch.n_rows else []
        texts = documents.texts if isinstance(documents, Records) else documents
        embeddings: Any = self.sentence_encoder and self.sentence_encoder.vectors(texts)
        if self.columns and self.columns.embedding_length:
            embeddings = embeddings_of(frame, self.columns.vectors, embeddings)
        return batch._replace(documents=with_embeddings(documents, texts, embeddings))

    def boilerplate_in(self, batch: Batch) -> Phrases:
        """Return the phrases that much of an encoded batch has, and the labelled rows lack."""
        texts = texts_of(batch.documents)
        if not isinstance(texts, list):
            return set()
        return boilerplate_in(texts, self.table, self.tokenizer, self.counted_boilerplate)

    def without_phrases(self, batch: Batch, phrases: Phrases) -> Batch:
        """Return an encoded batch of texts or records without some phrases."""
        source = batch.documents
        if isinstance(source, Encoded):
            source = source.documents
        texts = source.texts if isinstance(source, Records) else source
        stripped = [without_phrases(text, phrases) for text in texts]
        source = source._replace(texts=stripped) if isinstance(source, Records) else stripped
        is_lookup = self.sentence_encoder and self.sentence_encoder.is_lookup
        if is_lookup or (self.columns and self.columns.embedding_length):  # of the whole texts
            return batch._replace(documents=batch.documents._replace(documents=source))
        return self.encoded(batch._replace(documents=source))

    def text_terms(self, batch: Batch, rows: Int64s) -> Documents:
        """Return the terms of some rows of an encoded batch, without a record's other columns."""
        texts = texts_of(batch.documents)
        if isinstance(texts, Documents):
            return take_documents(texts, rows)
        beginnings = [texts[row][:MAX_SHORT_TEXT] for row in rows.tolist()]  # which show a topic
        return _backend.active.count_terms(beginnings, self.tokenizer)

    def current_labelled_rows(self) -> LabelledRows | None:
        """Return `labelled_rows`, unless the model has since learned many other rows."""
        return self.labelled_rows if self._labels_to_spare() >= 0 else None

    def _labels_to_spare(self) -> int:
        """Return how many more rows may be learned before `labelled_rows` are outdated."""
        rows = self.labelled_rows
        return int((1 + _MAX_GROWTH) * rows.n_learned) - self.n_learned if rows else -1

    def drop_outdated_rows(self) -> None:
        """After learning, drop `labelled_rows` if they are outdated."""
        if self.labelled_rows and self._labels_to_spare() < 0:
            self.drop_labelled_rows()

    def drop_labelled_rows(self) -> None:
        """End the search for unknown classes, and forget what it has found."""
        self.monitor.set_scope_odds(None)
        self.labelled_rows = None
        self.recent_rows = RecentRows()

    def watch_traffic(self, learner: Any, source: Any, n_rows: int = 1) -> None:
        """Note the next rows of a stream, which must be no more than `_rows_to_watch`."""

        def read(start: int) -> tuple[Array, Documents]:
            rows = Batch(source, 0, is_matrix=False)
            predictions = np.empty(n_rows, PREDICTION)
            learner.score(source, None, predictions)
            return predictions[start:], self.text_terms(rows, np.arange(start, n_rows))

        if self._rows_to_watch():
            self.recent_rows.add(n_rows, read)

    def _rows_to_watch(self) -> int:
        """Search a stream for unknown classes if that is due. Return the rows until it next is."""
        self.drop_outdated_rows()
        if self.labelled_rows is None or not self.monitor.policy.targets.any:
            return 0
        odds = self.recent_rows.renewed(self.monitor.history.scope_odds, self.labelled_rows)
        self.monitor.set_scope_odds(odds)
        return self.recent_rows.n_left

    def current_rows(self) -> RememberedRows | None:
        """Return `remembered_rows`, unless the model has since learned other rows."""
        rows = self.remembered_rows
        return rows if rows and rows.n_learned == self.n_learned else None

    # Queries, which change nothing that was learned.

    def probabilities(self, learner: Any, batch: Batch) -> Floats:
        """Return an encoded batch's probabilities, shaped (rows, classes) by class number."""
        probabilities = np.empty((batch.n_rows, len(self.index)))
        learner.score(batch.documents, probabilities)
        return probabilities

    def remembered_probabilities(self, batch: Batch) -> tuple[Int64s, Floats]:
        """Return the rows of an encoded batch that had weak labels, and their probabilities."""
        remembered = self.current_rows()
        assert remembered
        rows, entries = remembered.find(batch)
        of_folds = remembered.probabilities_of(entries, len(self.index))
        evidence = self.weak_evidence or WeakEvidence()
        return rows, evidence.probabilities(of_folds, remembered.weak[entries])

    def status(self, recent: bool) -> Status:
        n_asked = int(self.table.state["n_asked"])
        n_learned = int(self.table.counters[LEARNED])
        return status_of(self.monitor.up_to_date().tallies, recent, n_asked, n_learned)

    def labels_learned(self, batch: Batch) -> list[set[Any]]:
        """Return the labels that each of these very texts or records was learned under.

        A row's fingerprint is a term, so it is in the profile of each class that learned the row.
        """
        fingerprints = self._fingerprints(batch)
        rows = np.where(fingerprints < 0, rows_of(self.table, fingerprints), 0)
        labels = self.labels
        learned = []
        for row in rows[:, None]:  # one at a time, as a dense row may be long
            profile_weights = cells_of(self.table, row)[0, 1]
            learned.append({labels[number] for number in np.flatnonzero(profile_weights)})
        return learned

    def _fingerprints(self, batch: Batch) -> Int32s:
        """Return the key of each row's last term. A fingerprint is negative, and comes last."""
        documents = self.with_terms(batch).documents
        if isinstance(documents, Records):
            _, terms = documents
            return terms.columns[terms.indptr[1:] - 1]
        fingerprints = np.zeros(batch.n_rows, np.int32)
        for row, text in enumerate(documents):
            _, keys, counts = _backend.active.count_terms([text], self.tokenizer)
            keys, _ = with_fingerprint(keys, counts.astype(np.float32))
            if len(keys):
                fingerprints[row] = keys[-1]
        return fingerprints

    # Learning batches.

    def learn_descriptions(self, learner: Any, descriptions: dict[Any, str]) -> None:
        """Learn each description as a document of its class, which counts as no label."""
        table = self.table
        for label, text in descriptions.items():
            number = self.admit(label)
            source = self.encoded(read_text(text)).documents
            calibrates, weight = False, 1.0
            learner.volunteer(source, [number], calibrates, weight)
            if not table.sizes[number]:
                raise ValueError(f"the description of {label!r} has no words: {text!r:.50}")
        table.counters[LEARNED] = 0
        if table.is_multilabel:  # one description of each says nothing of how rare the tags are
            table.tags["shift"][: table.n_classes] = -priors_of(table).clip(max=0)

    def fit_columns(self, frame: Frame, labels: Labels, column_kinds: dict[Any, str]) -> None:
        """Decide how to read each column, from all the rows of a fit."""
        for name, kind in column_kinds.items():
            if name not in frame.columns and kind != "ignore":
                raise ValueError(f"columns names {name!r}, but X has no such column")
        self.columns = Columns.of(frame, column_kinds).fitted(frame, labels)

    def learn_batch(
        self,
        learner: Any,
        batch: Batch,
        labels: Labels,
        *,
        may_shuffle: bool,
        revises_columns: bool = True,
        calibrates: bool = True,
    ) -> None:
        """Learn every labelled row, and decide on none.

        `may_shuffle` says that the order of the rows means nothing. `revises_columns` is False
        after `fit_columns`, which has seen them all. Unless it `calibrates`, the rows only teach.
        """
        is_costly_to_encode = self.sentence_encoder or batch.has_columns
        if is_costly_to_encode and not labels.counts.all():
            labelled = np.flatnonzero(labels.counts)
            batch, labels = take(batch, labelled), labels.take(labelled)
        if may_shuffle and is_clumped(labels):
            order = np.random.default_rng(0).permutation(batch.n_rows)
            batch, labels = take(batch, order), labels.take(order)

        self.monitor.is_after_fit = True
        if batch.has_columns and revises_columns:
            self._feed_records(learner, batch, labels, calibrates=calibrates)
        else:
            self._feed(learner, batch, labels, calibrates=calibrates)
        self.drop_outdated_rows()
        self.warn_of_lost_terms()

    def run_batch(
        self,
        learner: Any,
        batch: Batch,
        labels: Labels,
        decisions: DecisionArrays,
        is_tagged: Flags | None = None,
    ) -> None:
        """Decide on each row in turn, and learn its label if the decision asks.

        This fills `decisions` and, for a tagger, `is_tagged`, which is shaped (rows, room for every
        tag that may come).
        """
        if self.monitor.is_after_fit and batch.n_rows:
            self.monitor.meet_traffic()
        feed = self._feed_records if batch.has_columns else self._feed
        start = 0
        while start < batch.n_rows and (n_rows := self._rows_to_watch()):  # never in a tagger
            # A part also ends at the label that could make `labelled_rows` outdated.
            n_labels = np.cumsum(labels.counts[start : start + n_rows] > 0)
            n_rows = int(n_labels.searchsorted(self._labels_to_spare(), "right")) + 1
            stop = start + min(n_rows, len(n_labels))
            part, part_labels, part_decisions = _part(batch, labels, decisions, start, stop)
            self.watch_traffic(learner, self.encoded(part).documents, part.n_rows)
            feed(learner, part, part_labels, part_decisions)
            start = stop
        if start:
            feed(learner, *_part(batch, labels, decisions, start, batch.n_rows))
        else:
            feed(learner, batch, labels, decisions, is_tagged)
        self.drop_outdated_rows()
        self.warn_of_lost_terms()

    def _feed(
        self,
        learner: Any,
        batch: Batch,
        labels: Labels,
        decisions: DecisionArrays | None = None,
        is_tagged: Flags | None = None,
        *,
        calibrates: bool = True,
    ) -> None:
        """Run the loop once, with the columns as they are."""
        batch = self.encoded(batch)
        answers = self.answers(labels)
        if is_tagged is not None:
            learner.report_to(is_tagged)
        if calibrates:
            learner.run(batch.documents, answers, decisions)
            return
        for row in np.flatnonzero(labels.counts).tolist():
            codes = labels.codes[labels.indptr[row] : labels.indptr[row + 1]].tolist()
            classes = [answers.admit(code) for code in codes if code >= 0]
            learner.volunteer(batch.part(row, row + 1).documents, classes, calibrates, 1.0)

    def _feed_records(
        self,
        learner: Any,
        batch: Batch,
        labels: Labels,
        decisions: DecisionArrays | None = None,
        is_tagged: Flags | None = None,
        *,
        calibrates: bool = True,
    ) -> None:
        """Run the loop from each revision of the columns to the next."""
        start = 0
        while self.columns and start < batch.n_rows:
            columns = self.columns.up_to_date()
            stop = start + _rows_before_revision(columns, batch.n_rows - start)
            part, part_labels, part_decisions = _part(batch, labels, decisions, start, stop)
            part_is_tagged = None if is_tagged is None else is_tagged[start:stop]

            columns = columns.with_kinds_from(part.documents)
            if columns.unmarked:
                columns = columns.with_marks_from(part.documents[part_labels.counts.nonzero()[0]])
            self.columns = columns
            self._feed(
                learner, part, part_labels, part_decisions, part_is_tagged, calibrates=calibrates
            )

            is_learned = part_labels.counts > 0
            if part_decisions is not None:
                is_learned &= part_decisions.asked
            learned = np.flatnonzero(is_learned)
            columns = columns.with_sampled_rows(part.documents[learned], part_labels.take(learned))
            self.columns = columns.after(stop - start)
            start = stop

    def rest_thresholds_on(
        self,
        predictions: Predictions,
        truth: Labels,
        ood_gain: float = 0.0,
        *,
        is_audit: bool = False,
    ) -> None:
        """Replace the calibration samples by those of rows that the model did not learn.

        `ood_gain` is how much higher this model would score them than the one that predicted them.
        An audit has none, since this very model predicted it.
        """
        records, samples = predictions.records.copy(), predictions.samples(truth)
        records["ood_score"] += ood_gain
        samples["ood_score"] += ood_gain
        self.monitor = self.monitor.resting_on(records, samples, is_audit=is_audit)
        self.monitor.is_after_fit = True
        if remembered := self.current_rows():
            self.remembered_rows = remembered._replace(history=self.monitor.history)
            self.monitor.history = self.monitor.history.without_repeats()
        self.drop_labelled_rows()
        self.weak_evidence = None
        self.cached_learner = None

    def note_weak_labels(self) -> None:
        """Drop the calibration samples, since weak labels have changed the model."""
        history = self.monitor.history
        if not history.has_weak_labels or self.monitor.has_samples or self.weak_evidence:
            self.monitor = self.monitor.after_weak_labels()
            self.drop_labelled_rows()
            self.weak_evidence = None
            self.cached_learner = None

    # Learning one row.

    def meet_record(self, frame: Frame, *, is_new: bool) -> None:
        """Ready the columns, if there are any, for one record. A new one counts toward revision."""
        if self.columns:
            columns = self.columns.up_to_date().after(1) if is_new else self.columns
            self.columns = columns.with_kinds_from(frame)

    def note_labelled_record(self, frame: Frame, labels: Sequence[Any]) -> None:
        """Add one record to the sample from which the columns are revised, if they still are."""
        if self.columns:
            self.columns = self.columns.with_marks_from(frame)
        if self.columns and self.columns.due:
            self.columns = self.columns.with_sampled_rows(frame, tag_rows([labels]))

    def learn_volunteered(self, learner: Any, source: Any, classes: list[int]) -> None:
        """Learn a label that no decision asked for.

        Such labels are a fair sample, and so calibrate the probabilities, only if they are all the
        labels that there are, and miss no decision.
        """
        state = self.table.state
        misses_decisions = state["backlog"].item() >= 2
        has_other_labels = state["answers"].item() > 0
        is_complaint = misses_decisions and has_other_labels
        calibrates = not (misses_decisions or has_other_labels)
        if is_complaint and (self.table.sizes[classes] >= _SETTLED_CLASS_SIZE).all():
            weight = _HALVING_COMPLAINTS / (_HALVING_COMPLAINTS + state["complaints"].item())
            learner.volunteer(source, classes, calibrates, max(weight, _MIN_COMPLAINT_WEIGHT))
            self.table.state["complaints"] += 1  # the loop may have replaced `state`
        else:
            learner.volunteer(source, classes, calibrates, 1.0)

    def cache_learner(self, learner: Any, source: Any) -> None:
        """Keep a learner for the next row, if the one that it has just read was a short text."""
        texts = source if type(source) is list else texts_of(source)
        if type(texts) is list and len(texts[0]) <= MAX_SHORT_TEXT:
            self.cached_learner = learner

    def add_samples(self, samples: Array) -> None:
        """Take one row's calibration samples, as the loop does for a label that it asked for."""
        state = self.table.state
        state["answers"] += 1
        state["complaints"] = max(state["complaints"] - 1, 0)
        state["allowance"] = min(state["allowance"] + ALLOWANCE_PER_ANSWER, MAX_ALLOWANCE)
        chance_of_mistake = 1 - float(np.prod(1 - samples["uncertainty"]))
        is_wrong = bool(samples["is_wrong"].any())
        samples["is_change"][0] = detect_change(state, chance_of_mistake, is_wrong)
        self.monitor.record(samples)

    # Taking over from another model.

    def pass_decisions(self, n_decisions: int) -> None:
        """Move the clocks as so many decisions would."""
        self.table.state["backlog"] += n_decisions
        n_left = n_decisions
        while n_left and self.columns:
            columns = self.columns.up_to_date()
            step = _rows_before_revision(columns, n_left)
            self.columns = columns.after(step)
            n_left -= step

    def adopt_traffic(self, other: Self) -> None:
        """Take over another state's record of its decisions, and what is left of its budget."""
        new_numbers = self._numbers_of(other.index)
        self.monitor = self.monitor.with_traffic_of(other.monitor.regrouped(new_numbers))
        self.cached_learner = None  # it is bound to the old monitor
        if self.current_labelled_rows():
            self.monitor.set_scope_odds(other.monitor.history.scope_odds)
            self.recent_rows = other.recent_rows.copy()
        for name in _BUDGET_FIELDS:
            self.table.state[name] = other.table.state[name]
        self.table.counters[SEEN] = other.table.counters[SEEN]

    # Renaming, merging and dropping classes.

    def names_after_renaming(self, changes: Mapping[Any, Any]) -> dict[Any, Any]:
        """Validate a user's renames, and return the new name of every class."""
        new_names = {label: label for label in self.index}
        for old, new in changes.items():
            self._check_has_class(old)
            if isinstance(new, list | tuple | set) or len(labels_of(new)) != 1:
                raise ValueError(f"{old!r} needs one new name, not {new!r}; `drop` removes a class")
            new_names[old] = labels_of(new)[0]
        return new_names

    def names_after_dropping(self, dropped: Iterable[Any]) -> dict[Any, Any]:
        """Validate the labels to drop, and return the new name of every class: None for those."""
        new_names = {label: label for label in self.index}
        for label in dropped:
            self._check_has_class(label)
            new_names[label] = None
        if new_names and all(name is None for name in new_names.values()):
            raise ValueError("that would leave the model no class")
        return new_names

    def renamed(self, new_names: dict[Any, Any]) -> Self:
        """Return a state with a new name for every class, given in the order of their numbers.

        Classes that get the same name merge, and one that gets None is dropped. This state is not
        changed, but shares its arrays with the result, so only one of the two may be used.
        """
        kept_names = dict.fromkeys(name for name in new_names.values() if name is not None)
        renamed = object.__new__(type(self))
        vars(renamed).update(vars(self))
        renamed.index = {name: number for number, name in enumerate(kept_names)}
        renamed.cached_learner = None
        if len(kept_names) < len(new_names):
            new_numbers = renamed._numbers_of(new_names.values())
            renamed.table = self.table.regrouped(new_numbers)
            renamed.monitor = self.monitor.regrouped(new_numbers)
            renamed.drop_labelled_rows()
            renamed.remembered_rows = renamed.weak_evidence = None
        return renamed

    def _check_has_class(self, label: Any) -> None:
        if label not in self.index:
            classes = _abridged_names(self.labels)
            raise ValueError(f"there is no class {label!r}; the classes are {classes}")

    def _numbers_of(self, labels: Iterable[Any]) -> Int64s:
        """Return each label's class number, or -1 where there is no such class."""
        return np.array([self.index.get(label, -1) for label in labels], np.int64)

    # Warnings.

    def warn_of_lost_terms(self) -> None:
        if self.table.lost_share > _MAX_LOST_SHARE:
            self._warn_once(
                "max_memory",
                f"max_memory={self.table.max_memory:,} is full, and the model has dropped words "
                "that it meets again and again, which may cost accuracy; raise max_memory",
            )

    def _warn_once(self, topic: Any, message: str) -> None:
        if topic not in self.warned_topics and len(self.warned_topics) < _MAX_WARNINGS:
            warn(message)
            self.warned_topics |= {topic}

    # The saved form.

    def dump_text_fields(self, policy: Policy) -> schema.State:
        """Return the fields that a text model saves beyond those of `to_state`."""
        monitor = self.monitor.to_state(policy)
        encoder = self.sentence_encoder.to_state() if self.sentence_encoder else None
        fields = vars(self) | {"labelled_rows": self.current_labelled_rows()}
        fields["remembered_rows"] = self.current_rows()
        fields["scope_odds_age"] = self.recent_rows.age
        return _SCHEMA.dump(fields) | {"monitor": monitor, "encoder": encoder}

    def restore_text_fields(self, saved: schema.State, policy: Policy, encoder: Any) -> None:
        """Validate what `dump_text_fields` gave, and take it up, after `restore`.

        `encoder` is the model's parameter of that name.
        """
        self.monitor = Monitor.from_state(saved["monitor"], policy, len(self.index))
        fields = _SCHEMA.load(saved, {"classes": len(self.index)})
        vars(self).update(recent_rows=RecentRows(fields.pop("scope_odds_age")), **fields)
        if self.table.is_multilabel or not self.labelled_rows:
            self.drop_labelled_rows()
        if saved["encoder"] is not None:
            self.sentence_encoder = SentenceEncoder.from_state(saved["encoder"], encoder)
        has_embeddings = self.sentence_encoder or (self.columns and self.columns.embedding_length)
        schema.expect(bool(has_embeddings) == bool(self.examples), "an encoder has no examples")


def provisional_columns(frame: Frame, column_kinds: dict[Any, str]) -> Columns:
    """Return a way to read a frame from its values alone, for a model that has learned no rows."""
    return Columns.of(frame, column_kinds).with_kinds_from(frame, looks_ahead=True)


def _part(
    batch: Batch, labels: Labels, decisions: DecisionArrays | None, start: int, stop: int
) -> tuple[Batch, Labels, DecisionArrays | None]:
    """Return some rows of a run. The decisions are views, so filling them fills the whole."""
    if decisions is not None:
        decisions = DecisionArrays._make(array[start:stop] for array in decisions)
    return batch.part(start, stop), labels.take(np.arange(start, stop)), decisions


def _rows_before_revision(columns: Columns, n_rows: int) -> int:
    """Return how many of the next `n_rows` can be read before the columns are due for revision."""
    return min(columns.due - columns.n_met, n_rows) if columns.due else n_rows


def is_clumped(labels: Labels) -> bool:
    """Return whether neighbouring rows share a label more often than a shuffle would explain.

    That is by more than three standard deviations. A row counts under its first label.
    """
    starts = labels.indptr[:-1][labels.counts > 0]
    first_labels = labels.codes[starts] + 1  # a tagger's code for "no tags" is -1
    n_rows = len(first_labels)
    if n_rows < 2:
        return False
    chance = float(np.square(np.bincount(first_labels) / n_rows).sum())
    n_repeats = np.count_nonzero(first_labels[1:] == first_labels[:-1])
    tolerance = 3 * math.sqrt(chance * n_rows) * (1 - chance)
    return bool(n_repeats - chance * n_rows > tolerance > 0)


def _first_names(names: Iterable[Any]) -> str:
    return ", ".join(map(repr, list(names)[:_MAX_NAMES_SHOWN]))


def _abridged_names(names: Sequence[Any]) -> str:
    """Return the first few names, with an ellipsis if there are more."""
    shown = _first_names(names)
    return f"{shown}, ..." if len(names) > _MAX_NAMES_SHOWN else shown

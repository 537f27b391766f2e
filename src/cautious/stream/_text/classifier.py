"""The recommended model for text."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._base.labels import Labels, check_classes, labels_of
from ..._base.values import object_array
from ..._features.counts import Batch
from ..._selective.assessment import Assessment, assessment, shortlists
from ..._selective.decision import Decision
from ..._selective.risk import MARGIN
from ..._selective.targets import Targets
from ..._storage.models import as_c_strings
from ..._storage.schema import State
from ...kernels import _backend, _checks
from ...kernels._cuts import TRUSTED
from ...kernels._reference import TextLearner
from ...kernels._structures import Flags, Int64s, Outcome
from .._locks import changing, lock_of
from .explaining import TextExplanation, explain, learned_under
from .memory import TextMemory
from .model import TextModel, probabilities_of
from .single import decision_of
from .suggesting import suggest
from .trust import judge, outcome_of


class TextClassifier(TextModel):
    """Classify raw text or a table's rows, learn as labels come, and abstain or ask when unsure.

    It needs no vocabulary and no list of classes. It blends a linear model with a profile of each
    class, and learns the blend from its own guesses, which calibrates its probabilities.

    Parameters
    ----------
    max_error : float, optional
        Abstain as needed so that about this share of the answers is wrong. Without it, the model
        abstains only where it has nothing to go on.
    max_class_error : float or dict, optional
        The same for the answers of each class, or of the classes named.
    max_miss : dict or float, optional
        From a class to the share of its texts that may be answered, with trust, as another.
    assurance : float, optional
        The chance that the targets hold in a single fit, such as 0.9. Without it they hold on
        average.
    budget : float
        Ask for the labels of at most this share of the documents, plus 20.
    half_life : float, optional
        Halve the weight of what was learned after this many more labels, for a stream that drifts.
    max_memory : int
        The most bytes that the model's tables take. A full model drops its rarest words.
    columns : dict, optional
        From a column's name to "text", "category", "number", "date" or "ignore", where the model
        should not decide. With it, even a table of numbers alone is records, and not word counts.
    encoder : str, path or object, optional
        A sentence encoder, which makes few labels go much further: the hub name or folder of an
        ONNX model, or any object with ``encode(texts)``. The model then keeps the first 160 bytes
        of the texts that it learns.
    descriptions : dict, optional
        From a class to a few words about it. With them the model guesses before it has any label.
    random_state : int, Generator or RandomState, optional
        Seeds the asking, where `budget` is below 1.
    n_jobs : int, optional
        Threads for `predict` and `predict_proba`; -1 is all. It changes no result.

    Attributes
    ----------
    classes_ : array
    columns_ : dict
        For a model of records, how each column is read.
    n_learned_, n_seen_ : int

    Examples
    --------
    >>> texts = ["I was charged twice", "The app crashes", "Refund my charge", "Crash on login"]
    >>> model = TextClassifier().fit(texts, ["billing", "bug", "billing", "bug"])
    >>> model.predict(["Why this charge?", "It crashed again"]).tolist()
    ['billing', 'bug']
    >>> model.decide("Bonjour").abstain
    True
    """

    def __init__(
        self,
        *,
        max_error: float | None = None,
        max_class_error: float | Mapping[Any, float] | None = None,
        max_miss: float | Mapping[Any, float] | None = None,
        assurance: float | None = None,
        budget: float = 1.0,
        half_life: float | None = None,
        max_memory: int = 2**30,
        columns: Mapping[Any, str] | None = None,
        encoder: Any = None,
        descriptions: Mapping[Any, str] | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.max_error = max_error
        self.max_class_error = max_class_error
        self.max_miss = max_miss
        self.assurance = assurance
        self.budget = budget
        self.half_life = half_life
        self.max_memory = max_memory
        self.columns = columns
        self.encoder = encoder
        self.descriptions = descriptions
        self.random_state = random_state
        self.n_jobs = n_jobs

    def decide(self, x: Any) -> Decision:
        with lock_of(self), changing(self):
            _, _, labels, found = self._decide(x)
        return decision_of(labels, found, labels[found[0]] if found[0] >= 0 else None)

    def learn(self, x: Any, label: Any, decision: Decision | None = None) -> None:
        labels = (label,) if type(label) in (str, int) else labels_of(label)
        self._learn_one(x, labels or None, decision)

    def assess(self, X: Any) -> Assessment:
        """Each row's label, its probabilities, and whether and why it abstains, in one pass.

        Unlike `decide`, it changes nothing. The rows are judged together, as the traffic, so a
        doubtful row may be trusted among easy ones and not among hard or unfamiliar ones.

        Examples
        --------
        >>> model = TextClassifier().fit(["late parcel", "wrong bill"], ["delivery", "billing"])
        >>> found = model.assess(["my parcel", "Guten Tag"])
        >>> found.labels[0].item(), found.reasons.tolist()
        ('delivery', [None, 'no_evidence'])
        """

        def job(memory: TextMemory, learner: TextLearner, batch: Batch) -> Any:
            probabilities = np.empty((batch.n_rows, len(memory.index)))
            best, reasons = judge(memory, learner, batch, self._policy(), probabilities)
            return assessment(memory.labels, best, probabilities, reasons)

        return self._read_only(X, job, by_row=False)

    def abstains(self, X: Any) -> Flags:
        """True where `predict` is not to be trusted, as in `assess`."""

        def job(memory: TextMemory, learner: TextLearner, batch: Batch) -> Flags:
            shape = batch.n_rows, len(memory.index)
            probabilities = None if self.max_miss is None else np.empty(shape)
            return judge(memory, learner, batch, self._policy(), probabilities)[1] != TRUSTED

        return self._read_only(X, job, by_row=False)

    def shortlist(self, X: Any, coverage: float = 0.95) -> list[list[Any]]:
        """For each row, a few labels, the likeliest first, to offer a person.

        For the share `coverage` of the rows that are like the labelled ones, the true label is
        among them.
        """
        coverage = _checks.real_number(coverage, "coverage", 0, 1)

        def choose(memory: TextMemory, learner: TextLearner, batch: Batch) -> Any:
            policy, probabilities = self._policy(), probabilities_of(memory, learner, batch)
            checks = memory.monitor.up_to_date().evidence(policy).typical
            z = max(policy.targets.deviations(1), MARGIN)
            return shortlists(memory.labels, probabilities, checks, coverage, z)

        return self._read_only(X, choose, by_row=False)

    def explain(self, text: Any, *, top: int = 10) -> TextExplanation:
        """Up to `top` words for the text's label over the runner-up, and as many against it.

        Examples
        --------
        >>> model = TextClassifier().fit(["late parcel", "wrong bill"], ["delivery", "billing"])
        >>> why = model.explain("My parcel is late, and so is the bill")
        >>> why.label, sorted(why.words_for), list(why.words_against)
        ('delivery', ['late', 'parcel'], ['bill'])
        """
        batch, top = self._read_one(text), _checks.whole_number(top, "top", 0)
        with lock_of(self):
            memory = self._learned()
            memory.check_columns(batch, type(self).__name__)
            return explain(memory, batch, top)

    def suggest(self, texts: Any, n: int) -> Int64s:
        """Positions of up to `n` texts, the most useful to label first. It needs no labels yet.

        While classes have few labels, they are typical of the pile, and unlike each other and what
        is learned. Later most lie between two classes. Leave out the texts that are labelled.

        Examples
        --------
        >>> pile = ["late parcel", "late parcel again", "", "wrong bill"]
        >>> sorted(TextClassifier().suggest(pile, 2).tolist())
        [0, 3]
        """
        return suggest(self, texts, n)

    def _loop(self) -> Any:
        return _backend.active.TextLearner

    def _memory_state(self, memory: TextMemory) -> State:
        """With a few more arrays if C can serve the model, so that it needs no JSON or policy."""
        state, order = super()._memory_state(memory), memory.order
        if memory.sentences or self._wants_records() or memory.has_begun > memory.takes_texts:
            return state | {"for_c": None}
        cuts = memory.monitor.next_cuts(self._policy(), memory.index)
        for_c = {
            "tokenizer": np.array(memory.tokenizer, np.int32),
            "class_names": as_c_strings(object_array(memory.labels)[order]),
            "class_order": order.astype(np.int32),
            "sketch_room": np.array(len(memory.table.sketches), np.int64),
            **{f"cut_{name}": np.array(cut, np.float64) for name, cut in cuts._asdict().items()},
        }
        return state | {"for_c": for_c}

    def _answer(
        self, memory: TextMemory, learner: Any, decision: Decision, labels: Sequence[Any]
    ) -> Outcome:
        return outcome_of(decision, labels, memory.index)

    def _begin_fit(self, memory: TextMemory, y: Any, labels: Labels) -> None:
        if labels.names:
            Targets.of(self).check_classes({*memory.index, *labels.names})

    def _end_fit(self, memory: TextMemory, labels: Labels) -> None:
        check_classes(memory.learned_labels or labels.names)


def labels_learned(model: TextModel, texts: Any) -> list[set[Any]]:
    """The labels that each of these very texts or records was learned under."""
    with lock_of(model):
        if not (memory := model._memory) or not memory.has_learned:
            return [set() for _ in range(len(texts))]
        return learned_under(memory, memory.with_terms(model._read(texts)))

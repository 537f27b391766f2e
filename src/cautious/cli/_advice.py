"""What a summary says of the blank rows: doubts about the targets, and what would answer more."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._io.outputs import Results
from .._nodes.sample_dates import TIME_ADVICE
from .._protocol import COMPARED_TARGETS, targets_of
from ..selective._controller import AUDIT_WARNING, UNKNOWN_CLASSES_WARNING
from ..selective._results import Assessment
from ..selective._targets import ClassLimits, Targets
from ._audit import USUAL_AUDIT
from ._summary import MIN_HELD_OUT

_LOW_COVERAGE = 0.5  # below this, most of the work is still left to a person
_CLEAR_GAIN = 0.01  # in coverage, for a looser target to be worth naming
_LOOSEST_TARGET = 0.3  # which is offered as well, for those who already accept the usual ones
_MOST_LOOSER_TARGETS = 3
#: On traffic like the labelled rows, a smaller share than this is "unfamiliar".
_MANY_UNFAMILIAR = 0.1
#: A model without a target does not look for out-of-scope rows, so some are judged under this one.
_TRIAL_TARGETS = Targets(max_error=0.1)
_TRIAL_ROWS = 2000
_FEW_LABELS = 10  # of a class


class Advice:
    """Collects what the assessments of the blank rows show, for the summary."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._doubts: dict[str, None] = {}
        #: The coverage under looser targets, by the words that name them.
        self._coverages: dict[str, float] = {}
        self._has_compared = False
        self._failed_trial = False

    def assess(self, X: Any, known: Any = None) -> Assessment:
        """Assess a batch. If little of the first is answered, compare looser targets on it."""
        [assessment] = self._model._assess_under(X, [targets_of(self._model)], known)
        self.note(assessment.warnings)
        if not self._has_compared and len(assessment) >= MIN_HELD_OUT:
            self._has_compared = True
            coverage = _coverage(assessment)
            if coverage < _LOW_COVERAGE:
                self._compare_looser_targets(X, known, coverage)
        return assessment

    def note(self, doubts: Sequence[str]) -> None:
        self._doubts |= dict.fromkeys(doubts)

    def try_a_target(self, X: Sequence[Any]) -> None:
        """Find out whether rows are unlike the labelled ones, for a model that has no target."""
        if self._has_compared:  # on an earlier batch
            return
        sample = X[:: 1 + len(X) // _TRIAL_ROWS]
        [trial] = self._model._assess_under(sample, [_TRIAL_TARGETS])
        self._failed_trial = _are_unlike(trial.warnings, Counter(trial.reasons), len(trial))

    def _compare_looser_targets(self, X: Any, known: Any, coverage: float) -> None:
        candidates = _looser_targets(targets_of(self._model))
        if not candidates:
            return
        assessments = self._model._assess_under(X, list(candidates.values()), known)
        for option, assessment in zip(candidates, assessments, strict=True):
            if _coverage(assessment) >= coverage + _CLEAR_GAIN:
                self._coverages[option] = _coverage(assessment)

    def finds_unlike(self, results: Results) -> bool:
        """Return whether many of the blank rows are unlike the labelled ones."""
        doubts = list(self._doubts)
        return self._failed_trial or _are_unlike(doubts, results.reasons, results.n_filled_in)

    def describe_doubts(self) -> list[str]:
        """Return a line for each doubt, in the form of the command's other warnings."""
        return [f"cautious: warning: {doubt}" for doubt in self._doubts]

    def describe_remedies(
        self, results: Results, class_sizes: Mapping[Any, int], *, suggests_audit: bool = False
    ) -> list[str]:
        """If little was answered, say what would help."""
        n_rows = results.n_filled_in
        coverage = 1 - results.n_abstained / max(n_rows, 1)
        if n_rows < MIN_HELD_OUT or coverage >= _LOW_COVERAGE:
            return []
        answered = f"Only {coverage:.1%}" if coverage else "None"
        lines = [f"{answered} of the blank rows are answered. What would help:"]
        if _are_later(self._doubts):  # then nothing else would
            return [
                *lines,
                "  a new model of events: give --time and --key, with no LINKS or --encoder",
            ]
        if suggests_audit:
            lines.append(
                f"  an audit: --audit {USUAL_AUDIT} writes rows to label, and --calibrate takes "
                "them back"
            )
        for option, share in self._coverages.items():
            lines.append(f"  a looser target: {option} would answer {share:.1%}")
        if class_sizes:
            lines.append(f"  more labels: {_label_counts(class_sizes)}")
        reads_texts = self._model._capabilities.takes == "texts"
        if reads_texts and self._model.encoder is None:
            lines.append(
                "  an encoder, which knows words that the labelled rows lack: train with "
                "--encoder Xenova/all-MiniLM-L6-v2"
            )
        return lines if len(lines) > 1 else []


def _coverage(assessment: Assessment) -> float:
    return 1 - float(assessment.abstained.mean())


def _are_later(doubts: Iterable[str]) -> bool:
    return any(doubt.endswith(TIME_ADVICE) for doubt in doubts)


def _are_unlike(doubts: Sequence[str], reasons: Mapping[Any, int], n_rows: int) -> bool:
    if {AUDIT_WARNING, UNKNOWN_CLASSES_WARNING} & {*doubts} or _are_later(doubts):
        return True
    return n_rows >= MIN_HELD_OUT and reasons.get("unfamiliar", 0) > _MANY_UNFAMILIAR * n_rows


def _looser_targets(targets: Targets) -> dict[str, Targets]:
    """Return targets that each loosen one of these, by the words that say how."""
    looser = {}
    if targets.max_error is not None:
        limits = [x for x in (*COMPARED_TARGETS, _LOOSEST_TARGET) if x > targets.max_error]
        for limit in limits[:_MOST_LOOSER_TARGETS]:
            looser[f"--max-error {limit:.0%}"] = targets._replace(max_error=limit)
    if targets.by_class:
        looser["doubling the limit of each class"] = targets._replace(
            max_class_error=_doubled(targets.max_class_error), max_miss=_doubled(targets.max_miss)
        )
    if targets.any and targets.assurance is not None:
        looser["leaving out --assurance"] = targets._replace(assurance=None)
    return looser


def _doubled(limits: ClassLimits) -> ClassLimits:
    if isinstance(limits, dict):
        return {label: min(2 * limit, 1.0) for label, limit in limits.items()}
    return min(2 * limits, 1.0)


def _label_counts(class_sizes: Mapping[Any, int]) -> str:
    line = f"there are {sum(class_sizes.values()):,} for {len(class_sizes):,} classes"
    n_small = sum(size < _FEW_LABELS for size in class_sizes.values())
    if n_small:
        line += f", and under {_FEW_LABELS} for {n_small:,} of them"
    return line

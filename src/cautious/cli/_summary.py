"""Results in words: the lines of a command's summary, and the evidence that --why writes.

A function named ``describe_*`` returns lines of the summary, and none if there is nothing to say.
"""

import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from .._graph.keys import Key, ListKey
from .._io.outputs import Results
from .._io.table import quoted
from .._protocol import Explanation, FoldReport, HeldOut, WeakReport
from .._text.folds import MAX_FOLD_LABELS, MIN_FOLD_LABELS
from .._text.self_training import MIN_UNLABELLED
from .._utils.labels import Labels
from .._utils.messages import printable
from .._utils.values import object_array
from ..evaluation import Report
from ..evaluation._predictions import RowPredictions
from ..evaluation._report import answered_line, baseline_line, class_table, reason_lines, score
from ..kernels._structures import Flags, Floats
from ..selective._targets import NAMES
from ._arguments import flag_of
from ._event_files import Events
from ._graph_files import LinkedRecords
from ._options import encoder_state, join_first, rest_of

#: With fewer held-out rows than this, a figure would be noise, so none is given.
MIN_HELD_OUT = 10
#: --why takes this many of each kind of evidence, so that a cell can be read at a glance.
TOP_EVIDENCE = 4
#: For a node or an event, it gives this many reasons in all.
TOP_REASONS = 3
#: In place of the error of the held-out answers, where it would mislead.
NOT_OF_THE_BLANKS = "  many blank rows are unlike those, so these figures do not hold for them"

_MIN_CLASS_ROWS = 5  # a class with fewer may be mostly missed by chance
_LOST_SHARE = 1 / 3  # a class is lost if more than this is missed, and more than is recalled
_SUGGESTED_MAX_MISS = 0.1
_CLEAR_ACCURACY_GAIN = 0.005  # from links; less is called little difference
_CLEAR_PRECISION_GAIN = 0.05  # in a small class's average precision, whose estimate is noisy
_SMALLEST_WEIGHT = 0.005  # of evidence; less would be written as zero

# So that a line fits a terminal.
_MOST_COLUMNS = 12
_LONGEST_NAME = 30
_LONGEST_EXAMPLE = 80
_CHECKSUM_DIGITS = 12


class HeldOutRow(NamedTuple):
    """A prediction for a labelled row, made without its label."""

    labels: tuple[Any, ...]
    prediction: Any
    confidence: float
    abstained: bool = False

    @property
    def is_right(self) -> bool:
        return self.prediction in self.labels


# The rows and columns of the files


def describe_rows(results: Results) -> str:
    """Return the one line that counts the rows."""
    line = f"Rows: {results.n_given:,} labelled, {results.n_filled_in:,} filled in"
    if results.n_filled_in:
        share = results.n_abstained / results.n_filled_in
        line += f"; abstained on {results.n_abstained:,} of those ({share:.1%})"
    return line


def describe_reasons(results: Results) -> list[str]:
    return reason_lines(dict(results.reasons.most_common()))


def describe_graph(records: LinkedRecords) -> list[str]:
    columns = describe_columns(records.column_uses, records.unused_link_columns)
    return [*columns, *records.link_notes]


def describe_columns(
    uses: Mapping[str, str], unused_link_columns: Sequence[str] = (), title: str = "Columns"
) -> list[str]:
    """List the columns by how they were used. `uses` maps a column's name to its use."""
    names_by_use = defaultdict(list)
    for name, use in uses.items():
        names_by_use[use].append(name)
    if unused_link_columns:
        names_by_use["not used, in the links file"] = list(unused_link_columns)
    if not names_by_use:
        return [f"{title}: no attributes"]
    lines = [f"{title}:"]
    for use, names in names_by_use.items():
        shown = [printable(name, _LONGEST_NAME) for name in names]
        lines.append(f"  {use}: {join_first(shown, ', ', _MOST_COLUMNS)}")
    return lines


def describe_events(model: Any, events: Events) -> list[str]:
    """Say how a file of events and its related tables were read, and when labels count."""
    lines = describe_columns(_as_used(events.column_uses, model._columns()))
    for name in model._related_names():
        if name in events.related_uses:
            lines += describe_related(
                name, _as_used(events.related_uses[name], model._columns(name))
            )
        else:
            lines.append(f"The related table {quoted(name)} is as the model saved it")
    return [*lines, describe_label_delay(model)]


def _as_used(uses: Mapping[str, str], kinds: Mapping[Any, str]) -> dict[str, str]:
    """Correct how columns were read by what the model made of them, which may be nothing."""
    return {name: kinds.get(name, use) for name, use in uses.items()}


def describe_related(name: str, uses: Mapping[str, str]) -> list[str]:
    has_time = any(use.partition(",")[0] == "time" for use in uses.values())
    how = "as of each row's time" if has_time else "which has no time and is joined"
    return describe_columns(uses, title=f"Columns of {quoted(name)}, {how}")


def describe_label_delay(model: Any) -> str:
    delay = model.label_delay
    if delay is None:
        return "Each label is taken to be known at once; if they come later, give --label-delay"
    if isinstance(delay, str):
        return f"Each label is taken to be known {printable(delay)} after its row"
    return f"The label delay is {delay:,.12g}, in the unit of the times, which for dates is seconds"


# The model's settings


def describe_targets(model: Any) -> list[str]:
    """List the targets as options, since a saved model brings some that were not typed."""
    options = []
    for name in NAMES:
        limits = getattr(model, name, None)
        if isinstance(limits, Mapping):
            options += [as_option(name, f"{label!s}={share:g}") for label, share in limits.items()]
        elif limits is not None:
            options.append(as_option(name, f"{limits:g}"))
    return [f"Targets: {join_first(options, ' ')}"] if options else []


def as_option(name: str, value: str) -> str:
    """Return an option as it would be typed. A value that starts with a dash is joined to it."""
    value = shlex.quote(value)
    separator = "=" if value.startswith("-") else " "
    return f"{flag_of(name)}{separator}{value}"


def describe_encoder(model: Any) -> list[str]:
    if "encoder" not in model.get_params():
        return []
    state = encoder_state(model)
    if state is None:
        return [] if model.encoder is None else [f"Encoder: {model.encoder}"]
    facts = [state["name"] or "a Python object, which the file does not hold"]
    if state["dimensions"]:
        facts.append(f"{state['dimensions']:,} dimensions")
    if state["checksum"]:
        facts.append(f"checksum {state['checksum'][:_CHECKSUM_DIGITS]}")
    return [f"Encoder: {', '.join(facts)}"]


# Accuracy


def held_out_rows(held_out: HeldOut) -> list[HeldOutRow]:
    rows = map(
        HeldOutRow,
        [(label,) for label in held_out.labels],
        held_out.predicted,
        held_out.confidence.tolist(),
        held_out.abstained.tolist(),
    )
    return list(rows)


def describe_held_out(
    held_out: Sequence[HeldOutRow], method: str, model: Any, *, is_unlike: bool
) -> list[str]:
    """Give a model's accuracy or, if it has a `rest` class, how well it ranks."""
    if rest_of(model) is None:
        return describe_accuracy(held_out, method, model, is_unlike=is_unlike)
    return describe_rest(held_out, method, model)


def report_of(held_out: Sequence[HeldOutRow]) -> Report:
    """Score held-out rows. They keep no probabilities, so the report has no average precision."""
    predictions = RowPredictions(
        labels=object_array([row.prediction for row in held_out]),
        reasons=object_array(["unsure" if row.abstained else None for row in held_out]),
        classes=[],
        scores=np.zeros((len(held_out), 0)),
    )
    return score(predictions, Labels.of_rows([row.labels for row in held_out]))


def describe_accuracy(
    held_out: Sequence[HeldOutRow], method: str, model: Any, *, is_unlike: bool = False
) -> list[str]:
    """Give the estimated accuracy and a table of classes.

    `method` says how rows were held out, and `is_unlike` that the blank rows are unlike them.
    """
    if len(held_out) < MIN_HELD_OUT:
        return [f"Accuracy is not estimated: that takes {MIN_HELD_OUT} labelled rows to test on"]
    report = report_of(held_out)
    lines = [
        f"Estimated accuracy: {report.accuracy:.1%}, {baseline_line(report)}",
        f"  from {len(held_out):,} labelled rows, {method}",
    ]
    if is_unlike:
        lines.append(NOT_OF_THE_BLANKS)
    elif report.coverage < 1:
        lines.append(f"  answered: {answered_line(report)}")
    return [*lines, *class_table(report), *describe_misses(report, model)]


def describe_unlabelled(report: FoldReport | None, n_labelled: int, n_blank: int) -> list[str]:
    """Say what a new model gained from the blank rows, or why it did not learn from them."""
    if not n_blank:
        return []
    if report and report.accuracies:
        with_blanks, without = report.accuracies
        figures = f"{with_blanks:.1%} right with them, {without:.1%} without"
        if not report.uses_unlabelled:
            return [f"The blank rows were not used, as the probabilities got no better: {figures}"]
        is_clear = with_blanks > without + _CLEAR_ACCURACY_GAIN
        effect = "helped" if is_clear else "improved only the probabilities"
        return [f"Learning from {report.n_unlabelled:,} blank rows {effect}: {figures}"]
    if n_labelled > MAX_FOLD_LABELS:
        cause = f"there are over {MAX_FOLD_LABELS:,} labels"
    elif n_labelled < MIN_FOLD_LABELS or n_blank < MIN_UNLABELLED:
        cause = f"that takes {MIN_FOLD_LABELS} labelled rows and {MIN_UNLABELLED} blank ones"
    elif report is None:
        cause = "the labelled rows are too repetitive, or too long, to measure a gain on"
    elif report.n_unlabelled:
        cause = "they are too unlike the labelled rows to measure a gain"
    else:
        cause = "the labels leave no room within --max-memory, or only one class has words"
    return [f"The blank rows were not used for learning: {cause}"]


def describe_weak_labels(report: WeakReport) -> list[str]:
    """Say whether a new model learned the weak labels, and how right they are."""
    if report.n_learned:
        lines = [
            f"Weak labels: learned {report.n_learned:,}; only people's labels measure the error"
        ]
    else:
        lines = ["Weak labels: none was learned, since the model was no better for them"]
    if report.n_compared:
        share = report.n_agreeing / report.n_compared
        lines.append(f"  they are right in {share:.1%} of the {report.n_compared:,} labelled rows")
    return lines


def describe_misses(report: Report, model: Any) -> list[str]:
    """Recommend --max-miss if a small class is lost, as it can be while an error target is met."""
    limits = getattr(model, "max_miss", 1) or {}
    if not isinstance(limits, dict):  # every class has a limit, or the model can have none
        return []
    classes = model.classes_.tolist() if model.__sklearn_is_fitted__() else report.classes
    largest = max(figures.count for figures in report.classes.values())
    lost = {}
    for name, figures in report.classes.items():
        is_small = _MIN_CLASS_ROWS <= figures.count <= largest / 2
        is_lost = figures.missed > max(figures.recall, _LOST_SHARE)
        if is_small and is_lost and name not in limits and name in classes:
            lost[name] = figures
    if not lost:
        return []
    worst = max(lost, key=lambda name: lost[name].missed * lost[name].count)
    problem = (
        f"{lost[worst].missed:.0%} of the small class {quoted(str(worst))} is answered as "
        "something else"
    )
    if len(lost) > 1:
        problem += f", as is much of {len(lost) - 1:,} more"
    option = as_option("max_miss", f"{worst!s}={_SUGGESTED_MAX_MISS:g}")
    return [problem, f"  to limit that, give a target such as {option}"]


def ranking_against(held_out: Sequence[HeldOutRow], common: Any) -> tuple[Floats, Flags]:
    """Return a score for each row that puts the class `common` last, and whether it is another."""
    scores = [
        1 - row.confidence if row.prediction == common else row.confidence for row in held_out
    ]
    is_rare = [common not in row.labels for row in held_out]
    return np.array(scores), np.array(is_rare, bool)


def describe_rest(held_out: Sequence[HeldOutRow], method: str, model: Any) -> list[str]:
    """Say how well a model with `rest` ranks, since its accuracy cannot be measured.

    `held_out` includes a sample of the unlabelled rows, which are presumed to have that class.
    """
    rest = model.rest
    lines = [
        f"Accuracy is not measured: blank rows were taken for {quoted(rest)}, and some may not be"
    ]
    scores, is_rare = ranking_against(held_out, rest)
    rare_scores = scores[is_rare]
    rest_scores = scores[~is_rare]
    if min(len(rare_scores), len(rest_scores)) >= MIN_HELD_OUT:
        names = [name for name in model.classes_.tolist() if name != rest]
        rare = quoted(names[0]) if len(names) == 1 else "the labelled classes"
        recall = np.mean(rare_scores > np.quantile(rest_scores, 0.95))
        auc = roc_auc_score(is_rare, scores)
        lines += [
            f"Ranking: the top 5% of blank rows would hold {recall:.0%} of {rare}; AUC {auc:.1%}",
            f"  from {len(rare_scores):,} labelled rows, {method}",
        ]
    return [
        *lines,
        "The probabilities rank well, but their level is uncertain, as some cases are not known",
        "  so --max-error is no promise; --max-miss holds if the known cases are typical",
    ]


# Links and keys


def describe_link_gain(helped: bool, with_links: float, without_links: float) -> list[str]:
    """Compare the accuracies with links and without."""
    if not helped:
        effect = "did not help"
    elif with_links > without_links + _CLEAR_ACCURACY_GAIN:
        effect = "helped"
    else:
        effect = "made little difference"
    return [_link_line(effect, with_links, without_links)]


def describe_links(model: Any, held_out: HeldOut) -> list[str]:
    """Say whether links raised the accuracy, or the average precision of a small class."""
    if rest_of(model) is not None:  # its accuracies are against labels that were only presumed
        return ["The links helped" if model.uses_links_ else "The links did not help"]
    accuracies = model.accuracy_with_links_, model.accuracy_without_links_
    sizes = Counter(held_out.labels)
    largest = max(sizes.values(), default=0)
    small_class_gains = {
        name: with_links - without_links
        for name, (with_links, without_links) in held_out.precisions.items()
        if MIN_HELD_OUT <= sizes[name] <= largest / 2
    }
    if not model.uses_links_ or max(small_class_gains.values(), default=0) < _CLEAR_PRECISION_GAIN:
        return describe_link_gain(model.uses_links_, *accuracies)
    name = max(small_class_gains, key=small_class_gains.__getitem__)
    with_links, without_links = held_out.precisions[name]
    return [
        _link_line("helped", *accuracies),
        f"  the average precision of the small class {quoted(str(name))} is {with_links:.0%} with "
        f"them, {without_links:.0%} without",
    ]


def _link_line(effect: str, with_links: float, without_links: float) -> str:
    return f"The links {effect}: {with_links:.1%} right with them, {without_links:.1%} without"


def describe_weights(weights: dict[Any, float], keys: Mapping[Any, Key | None]) -> list[str]:
    """Give a line to each key and link type, in falling order of weight.

    `weights` is empty if none were learned, and links without a type have the name None. A saved
    model holds no `Key`, so its keys map to None.
    """
    names = sorted({**weights, **keys}, key=lambda name: -weights.get(name, 0))
    if names in ([], [None]):
        return []
    if not keys:
        title = "Link types"
    elif all(name in keys for name in names):
        title = "Keys"
    else:
        title = "Keys and link types"
    if weights:
        title += ", each with its weight from 0 to 1"
    lines = [f"{title}:"]
    for name in names:
        facts = []
        if weights:
            facts.append(f"{weights.get(name, 0):.2f}")
        if key := keys.get(name):
            facts.append(_shared_values(key))
        shown = "the links file" if name is None else printable(name, _LONGEST_NAME)
        lines.append(f"  {shown}: {'; '.join(facts)}")
    return lines


def _shared_values(key: Key) -> str:
    """Say how many rows a key relates, or why it relates none."""
    sizes = key.sizes[key.sizes > 1]
    if not len(sizes):
        cause = "no two rows share a value" if len(key.values) else "it is blank"
        return f"it relates nothing, as {cause}"
    if sizes[0] == key.n_rows and len(sizes) == 1:
        return "it relates nothing, as every row has the same value"
    if isinstance(key, ListKey):
        return f"{len(sizes):,} values in its lists are shared, by up to {sizes.max():,} rows"
    if len(sizes) == 1:
        return f"{sizes.sum():,} rows share a value"
    return f"{sizes.sum():,} rows share {len(sizes):,} values, up to {sizes.max():,} each"


# The column "evidence" of --why


def evidence_cell(explanation: Explanation) -> str:
    """Return the evidence for the label over the runner-up, and the nearest training text."""
    return "; ".join([*evidence_terms(explanation), *nearest_example(explanation)])


def evidence_terms(explanation: Explanation) -> list[str]:
    """Return each piece of evidence with its signed weight."""
    return [
        f"{evidence.text} {evidence.weight:+.2f}"
        for evidence in explanation.evidence
        if abs(evidence.weight) >= _SMALLEST_WEIGHT
    ]


def nearest_example(explanation: Explanation) -> list[str]:
    """Return the training text with the nearest embedding, or nothing if the model keeps none."""
    if not explanation.examples:
        return []
    text, label, similarity = explanation.examples[0]
    if isinstance(label, tuple):
        label = ", ".join(map(str, label)) or "no tags"
    opening = printable(" ".join(text.split()), _LONGEST_EXAMPLE)
    shown = f'"{opening}"' if opening else "a learned text"
    return [f"nearest: {shown} ({label}, {similarity:.2f})"]

"""The reasons for a prediction, in an analyst's words.

The trees say which summaries mattered. The counts in the text are then taken from the history's own
rows, so that an analyst who looks them up finds the same.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._io.times import Times, units_per_second
from .._protocol import Evidence, Explanation
from ..kernels import _backend
from ..kernels._structures import Array, Floats, Int32s
from .fitted import Fitted
from .history import History
from .summaries import Feature

_UNITS = {"year": 31_557_600, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_WINDOWS = {
    "minute": 60,
    "10 minutes": 600,
    "hour": 3600,
    "6 hours": 21_600,
    "day": 86_400,
    "3 days": 259_200,
    "week": 604_800,
    "30 days": 2_592_000,
    "90 days": 7_776_000,
    "year": 31_557_600,
    "5 years": 157_788_000,
}
_MINOR_EVIDENCE = 0.1  # of the strongest weight
_LONGEST_VALUE = 40  # characters


@dataclass(frozen=True, kw_only=True)
class EventExplanation(Explanation):
    """Why an event got its label, from `EventClassifier.explain`. Print it to read it.

    Attributes
    ----------
    label, runner_up
        The two classes that are compared.
    probability : float
        That of the label.
    evidence : tuple
        The strongest reasons, the one most for the label first. Each has a `text`, and a `weight`
        in log odds, which is negative if it speaks for the runner-up.
    """

    evidence: tuple[Evidence, ...] = ()
    examples: tuple[tuple[str, Any, float], ...] = ()

    def __str__(self) -> str:
        lines = [f"{self.label} ({min(self.probability, 0.999):.1%}), rather than {self.runner_up}"]
        lines += [f"  {each.weight:+.2f}  {each.text}" for each in self.evidence]
        return "\n".join(lines)


class Explainer:
    """Explains rows in the light of a history. It is made for the rows' slots alone."""

    def __init__(self, fitted: Fitted, history: History, slots: Int32s) -> None:
        self._fitted = fitted
        self._plan = fitted.history.plan
        self._log = log = history.log
        self._lists = history.lists
        self._keys = fitted.reader.layout.keys
        self._units = units_per_second(Times(fitted.tested_times, fitted.reader.form or "number"))
        own = [Feature("own", value=cell) for cell in range(len(fitted.reader.meanings))]
        self._features = [*map(self._simplest, self._plan.features), *own]

        keys, steps = self._plan.lookup_slots
        _, wanted = self._lists.expanded(slots[:, keys] + steps)
        log_rows, log_slots = self._lists.expanded(log.slots)
        is_wanted = np.zeros(
            max(wanted.max(initial=0), 0) + 2, bool
        )  # beyond it, slots are clipped
        is_wanted[wanted[wanted > 0]] = True
        found = np.flatnonzero(is_wanted.take(log_slots.ravel(), mode="clip"))
        rows, found_slots = log_rows[found // log_slots.shape[1]], log_slots.ravel()[found]
        order = np.lexsort((log.times[rows], found_slots))
        self._rows = rows[order]
        self._slots = found_slots[order].astype(np.int64)  # or each search would convert them all
        self._has_lists = self._lists.are_among(log.slots)
        self._times = log.times[self._rows]

    def __call__(
        self, times: Floats, slots: Int32s, cells: Floats, inputs: Array, top: int, towards: Any
    ) -> Iterator[EventExplanation]:
        """Explain each row: its likeliest class, or the class `towards`, against the best other."""
        classes, trees = self._fitted.classes, self._fitted.trees
        probabilities = trees(inputs)
        rows = np.arange(len(inputs))
        labels = probabilities.argmax(axis=1)
        if towards is not None:
            labels[:] = classes.index(towards)
        signs = np.eye(len(classes))[labels]
        rivals = np.where(signs > 0, -1, probabilities).argmax(axis=1)
        signs[rows, rivals] = -1
        weights = _backend.active.forest_contributions(trees.forest, inputs, signs)
        used = np.unique(trees.forest.columns)
        topics: dict[Any, list[int]] = {}
        for column in used.tolist():
            topics.setdefault(self._topic(self._features[column]), []).append(column)
        groups = [np.array(columns) for columns in topics.values()]
        totals = np.column_stack([weights[:, columns].sum(axis=1) for columns in groups])

        for row in rows:
            found: dict[str, float] = {}
            least = max(_MINOR_EVIDENCE * abs(totals[row]).max(), 1e-6)
            for group in np.argsort(-abs(totals[row]), kind="stable"):
                total, columns = float(totals[row, group]), groups[group]
                if abs(total) < least or len(found) == top:
                    break
                column = columns[(weights[row, columns] * total).argmax()]
                text = self._text(column, times[row], slots[row], cells[row], inputs[row])
                found[text] = found.get(text, 0) + total
            ranked = sorted(found.items(), key=lambda item: -item[1])
            yield EventExplanation(
                label=classes[labels[row]],
                runner_up=classes[rivals[row]],
                probability=float(probabilities[row, labels[row]]),
                evidence=tuple(Evidence(text=text, weight=weight) for text, weight in ranked),
            )

    def _simplest(self, feature: Feature) -> Feature:
        """Return a summary that says the same more plainly, or else this one.

        The second hop also averages what was known of the key value itself, at its earlier rows.
        """
        if feature.source != "hop" or feature.value < 0:
            return feature
        carried = self._plan.features[self._plan.carried[feature.value]]
        return carried._replace(key=feature.key) if carried.key == feature.role else feature

    def _topic(self, feature: Feature) -> Any:
        """Return what the columns that make up one reason have in common."""
        reader = self._fitted.reader
        if feature.source == "own":
            table, attribute, _ = reader.meanings[feature.value]
            return table, attribute.name
        if feature.source == "hop":
            return "hop"
        about = None
        if feature.source in ("values", "related") and feature.value >= 0:
            layout = reader.streams.get(feature.table, reader.layout)
            about = layout.meanings[layout.followed[feature.value]][0].name
        return feature.source, feature.key, feature.role, feature.table, about

    # The texts

    def _text(self, column: int, time: float, slots: Int32s, cells: Floats, inputs: Array) -> str:
        feature = self._features[column]
        if feature.source == "own":
            return self._own_text(feature.value, cells)
        key, role = self._keys[feature.key], self._keys[feature.role]
        if slots[feature.key] < 0:
            return f"{key} is blank"
        if feature.source == "related":
            return self._related_text(feature, column, inputs)

        slot = slots[feature.key] + self._plan.roles[feature.role] - self._plan.roles[feature.key]
        rows = self._rows_before(time, slot)
        ages = time - self._log.times[rows]
        as_role = "" if feature.key == feature.role else f" as {role}"
        if not len(ages):
            return f"{key} not seen before{as_role}"
        if feature.source == "rows":
            return f"{key} {self._activity(feature, ages, as_role)}"
        subject = f"{key}'s earlier rows{as_role}"
        if feature.source == "labels":
            return self._labels_text(subject, rows, time)
        if feature.source == "hop":
            others = self._hop_text(feature, float(np.sinh(inputs[column])))
            return f"{key} was seen{as_role} {others}"
        return self._values_text(feature, column, subject, cells, inputs)

    def _rows_before(self, time: float, slot: int) -> Array:
        """Return the earlier rows that have a value, or any item of a list, in time order."""
        parts = []
        for item in self._lists.expanded(np.array([[slot]], np.int32))[1][:, 0].tolist():
            start, stop = self._slots.searchsorted((item, item + 1))
            parts.append(self._rows[start : start + self._times[start:stop].searchsorted(time)])
        if len(parts) == 1 and not self._has_lists:
            return parts[0]
        rows = np.unique(np.concatenate(parts))
        return rows[np.argsort(self._log.times[rows], kind="stable")]

    def _activity(self, feature: Feature, ages: Floats, as_role: str) -> str:
        if feature.statistic == "since_first":
            return f"first seen{as_role} {self._duration(ages[0])} ago"
        if feature.statistic == "count" and feature.scale == np.inf:
            return f"used{as_role} {_counted(len(ages), 'time')} before"
        if feature.statistic == "count":
            window, length = self._window(feature.scale)
            if n := int((ages <= length).sum()):
                return f"used{as_role} {_counted(n, 'time')} in the last {window}"
        return f"last used{as_role} {self._duration(ages[-1])} ago"

    def _labels_text(self, subject: str, rows: Array, time: float) -> str:
        rows = rows[(self._log.labels[rows] >= 0) & (self._log.known_at[rows] < time)]
        values, labels = self._plan.label_values, self._log.labels[rows]
        is_rare = values.max(axis=1) > 0  # the commonest class has no indicator of its own
        counts = np.bincount(labels, minlength=len(values))
        has_rest = np.isnan(values).any()
        if not (counts * is_rare).any():
            if has_rest:
                names = " or ".join(str(self._fitted.classes[k]) for k in np.flatnonzero(is_rare))
                return f"{subject}: no known {names}"
            if not len(labels):
                return f"{subject}: no verdict yet"
            commonest = self._fitted.classes[labels[0]]
            return f"{subject}: {_counted(len(labels), 'verdict')}, all {commonest}"
        k = (counts * is_rare).argmax()
        age = self._duration(time - self._log.times[rows[labels == k]].max())
        among = "known" if has_rest else f"of {_counted(len(labels), 'verdict')}"
        return f"{subject}: {counts[k]:,} {among} {self._fitted.classes[k]}, the last {age} ago"

    def _hop_text(self, feature: Feature, typical: float) -> str:
        """Say what the other key's values were like, given the mean of a carried summary."""
        carried = self._plan.features[self._plan.carried[feature.value]]
        start = f"with {self._keys[carried.key]} values that"
        as_role = "" if carried.key == carried.role else f" as {self._keys[carried.role]}"
        if carried.source == "labels":
            label = self._fitted.classes[np.nanargmax(self._plan.label_values[:, carried.value])]
            amount = "more" if typical > 0 else "no more"
            return f"{start} had {amount} known {label}{as_role} than usual"
        if carried.statistic == "since_first":
            about = "over" if typical > 0.99 * self._plan.oldest else "about"
            return f"{start} were {about} {self._duration(max(typical, 0))} old{as_role}"
        times = _counted(round(max(typical, 0)), "time")
        window, _ = self._window(carried.scale)
        return f"{start} had been used{as_role} about {times} in the last {window}"

    def _values_text(
        self, feature: Feature, column: int, subject: str, cells: Floats, inputs: Array
    ) -> str:
        layout = self._fitted.reader.layout
        if feature.statistic == "difference":
            column = self._plan.compared[1][column - self._plan.starts[-1]]
        cell = layout.followed[feature.value]
        attribute, level = layout.meanings[cell]
        usual = layout.unscaled(inputs[column], feature.value)
        if level is not None:
            return f"{subject}: {attribute.name} was {_shown(level)} in {usual:.0%}"
        return f"{self._own_text(cell, cells)}, against a usual {_number(usual)} in {subject}"

    def _related_text(self, feature: Feature, column: int, inputs: Array) -> str:
        subject = f"{self._keys[feature.key]}'s {feature.table}"
        since_last = self._features.index(
            feature._replace(statistic="since_last", scale=np.inf, value=-1)
        )
        count = int(inputs[since_last + 2])  # the first scale never decays
        if not count:
            return f"{subject}: none before"
        if feature.statistic != "mean":
            last = self._duration(inputs[since_last])
            return f"{subject}: {count:,} before, the last {last} ago"
        layout = self._fitted.reader.streams[feature.table]
        attribute, level = layout.meanings[layout.followed[feature.value]]
        usual = layout.unscaled(inputs[column], feature.value)
        when = "" if feature.scale == np.inf else " lately"
        if level is None:
            return f"{subject}: {attribute.name} about {_number(usual)}{when}"
        return f"{subject}: {attribute.name} {_shown(level)} in {usual:.0%}{when}"

    def _own_text(self, cell: int, cells: Floats) -> str:
        table, attribute, level = self._fitted.reader.meanings[cell]
        first = cell if level is None else cell - 1 - attribute.levels[level]
        name = attribute.name if table is None else f"{attribute.name} in {table}"
        value = cells[first]
        if np.isnan(value):
            return f"{name} is blank"
        if attribute.kind == "number":
            return f"{name} is {_number(value)}"
        if attribute.kind == "date":
            return f"{name} is {self._duration(abs(value))} {'earlier' if value >= 0 else 'later'}"
        if attribute.kind == "text":
            if level is None:
                return f"{name} has {_counted(int(value), 'word')}"
            return f"{name} {'has' if cells[cell] else 'lacks'} the word {_shown(level)}"
        present = [each for each, i in attribute.levels.items() if cells[first + 1 + i]]
        if present:
            return f"{name} is {_shown(present[0])}"
        return f"{name} is not blank" if level is None else f"{name} is not {_shown(level)}"

    def _duration(self, length: float) -> str:
        if self._units is None:
            return _number(length)
        length /= self._units
        unit = next((unit for unit, size in _UNITS.items() if length >= 2 * size), "second")
        return _counted(round(float(length) / _UNITS[unit]), unit)

    def _window(self, scale: float) -> tuple[str, float]:
        """Return a round length of time that is near a scale, with its name."""
        if self._units is None:
            length = float(f"{scale:.1g}")
            return _number(length), length
        lengths = [(name, seconds * self._units) for name, seconds in _WINDOWS.items()]
        return min(lengths, key=lambda window: abs(np.log(window[1] / scale)))


def _counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return repr(value if len(value) <= _LONGEST_VALUE else f"{value[:_LONGEST_VALUE]}...")
    return f"{value:g}" if isinstance(value, float) else str(value)

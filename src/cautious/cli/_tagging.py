"""What `cautious text` does differently for `--tags`."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any

from .._io.outputs import ResultRow
from ..evaluation._tags import f1_line, score_tags, tag_lines
from . import _why
from ._learner import Learner
from ._summary import FEWEST_CHECKS, not_as_saved

_MOST_EXPLAINED = 4  # tags of a row, so that its cell can be read at a glance


class TagLearner(Learner):
    def _try(self, X: Sequence[Any], *, judges: bool) -> Iterator[tuple[Any, float, bool]]:
        return self._judge(X) if judges and self.classes() else iter([((), 0.0, True)] * len(X))

    def guess(self, x: Any) -> ResultRow:
        decision = self.model.decide(x)
        tags, scores = decision.label, dict(zip(decision.classes, decision.scores, strict=True))
        why = decision.reason, decision.doubtful or None, self._evidence(x, tags, decision.doubtful)
        # Before any lesson there is no guess, which is not a guess of no tags.
        label = tags if decision.classes else None
        return ResultRow(label, self._confidence(decision), decision.abstain, scores, *why)

    def guess_all(self, X: list[Any], classes: Sequence[Any]) -> Iterator[ResultRow]:
        found, names = self.model.assess(X), self.classes()
        for row, (x, tags) in enumerate(zip(X, found.labels, strict=True)):
            scores = dict(zip(classes, found.probabilities[row], strict=False))
            doubtful = [*compress(names, found.doubtful[row])] if self._explains else []
            why = found.reasons[row], doubtful or None, self._evidence(x, tags, doubtful)
            yield ResultRow(tags, found.confidence[row], bool(found.abstained[row]), scores, *why)

    def _evidence(self, x: Any, tags: Sequence[Any], doubtful: Sequence[Any]) -> str:
        if not (self._explains and self.model.__sklearn_is_fitted__()):
            return ""
        chosen = [*dict.fromkeys([*tags, *doubtful])][:_MOST_EXPLAINED]
        whys = [self.model.explain(x, tag, top=_why.TOP) for tag in chosen]
        cells = {why.label: _why.cells(why, shows_nearest=False)[1] for why in whys}
        parts = [f"{tag} ({cell})" for tag, cell in cells.items() if cell]
        return " | ".join(parts + (_why.nearest(whys[0]) if whys else []))

    def describe(self, loaded: str | None) -> list[str]:
        if len(checks := self.checks()) < FEWEST_CHECKS:
            few = f"F1 is not estimated: that takes {FEWEST_CHECKS} labelled rows to check on"
            return [] if loaded else [few]
        labels, guesses, _, abstained = zip(*checks, strict=True)
        report = score_tags(labels, [own or () for own in guesses], abstained)
        return [
            f"{'F1 while learning' if loaded else 'Estimated F1'}: {f1_line(report)}",
            f"  from {len(checks):,} labelled rows, each guessed before it was learned",
            *tag_lines(report),
            *(not_as_saved(loaded) if loaded else ()),
        ]

"""Which rows of live traffic the model answers, and which go to the teacher.

It makes no call itself, so that `Cascade.decide` and the service can each wait in their own way.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from random import Random
from typing import Any

from ..selective._disagreement import StreamBound
from ..selective._results import BriefDecision
from .store.answers import Answer, Answers
from .store.rows import BLANK_KEY, row_key

#: The reasons for which a model has no prediction at all.
_GROUNDLESS = "untrained", "no_evidence"
_SETTING = "stream_bound"


class Router:
    """The bound of a stream. It is kept in the store, and goes on after a restart."""

    def __init__(
        self, answers: Answers, max_disagreement: float, significance: float, seed: int
    ) -> None:
        self.answers = answers
        self._terms = [answers.id_prefix, max_disagreement, significance]
        terms, saved = answers.database.get_setting(_SETTING) or (None, {})
        is_same = terms == self._terms
        self.bound = (
            StreamBound(**saved) if is_same else StreamBound(max_disagreement, significance)
        )
        self._random = Random(f"{seed} {self.bound.n_rows}")

    def save(self) -> None:
        """Store the bound, inside a transaction. Rows since then only add to the allowance."""
        self.answers.database.set_setting(_SETTING, [self._terms, asdict(self.bound)])

    def route(
        self,
        X: Sequence[Any],
        decisions: Sequence[BriefDecision],
        results: list[Answer | None],
        *,
        can_ask: bool,
    ) -> Iterator[list[int]]:
        """Yield the positions of rows for the teacher, whose answers the caller then stores.

        `X` is in its stored form. At the end, `results` has each row's answer, or None if there is
        none to trust. Unless it `can_ask`, no audit could pass, so the model answers nothing.
        """
        bound = self.bound
        bound.count_rows(len(X))
        keys = [row_key(x) for x in X]
        results[:] = map(self.answers.get, keys)
        for_teacher, audited, for_model = [], [], []
        chance, max_uncertainty = bound.audit_chance, bound.max_uncertainty
        for position, decision in enumerate(decisions):
            if results[position] or keys[position] == BLANK_KEY:
                continue
            is_sure = decision.reason not in _GROUNDLESS and decision.uncertainty <= max_uncertainty
            if not (is_sure and can_ask):
                for_teacher.append(position)
            elif self._random.random() < chance:
                audited.append(position)
            else:
                for_model.append(position)

        def ask(positions: list[int]) -> Iterator[list[int]]:
            if positions and can_ask:
                yield positions
                for position in positions:
                    results[position] = self.answers.get(keys[position])

        bound.charge(len(audited), chance)  # so that one which gets no answer counts as failed
        yield from ask(audited + for_teacher)
        n_passed = sum(_agrees(results[position], decisions[position]) for position in audited)
        bound.charge(-n_passed, chance)
        if bound.admits(len(for_model)):
            for position in for_model:
                results[position] = Answer(decisions[position].label, "model")
        else:
            yield from ask(for_model)


def _agrees(answer: Answer | None, decision: BriefDecision) -> bool:
    """An answer that is no class confirms nothing, and may come from a teacher that is broken."""
    return answer is not None and answer.label == decision.label

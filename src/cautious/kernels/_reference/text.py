"""The loop of TextClassifier: form an opinion, decide, and learn."""

from collections.abc import Iterator
from contextlib import contextmanager

from .._lexicon import LARGEST_UNIT, Lexicon, TextSettings
from .._structures import Answers, Floats, Guesses, Int32s, Verdicts
from .._table import LEARNED, SEEN
from . import audit, blend, budget, calibration
from .audit import Outcome
from .lexicon import Reading, in_order_sum
from .sampling import uniforms
from .stream import is_ready
from .terms import Source, n_documents, read_terms

#: A run of one label that is this many bits less likely than chance explains itself. It does not
#: calibrate, and the label starts with a `LEAD`, so that the linear model keeps the other classes.
STREAK, LEAD = 10.0, 3.5
#: A confident document that is not asked about joins its class's profile with this weight. Each
#: answer allows a few, so a model that gets no labels does not drift on its own guesses.
SELF_TAUGHT, ALLOWANCE, MOST_ALLOWANCE = 0.3, 4.0, 12.0
#: A row of `fit` that was learned before is guessed too well to calibrate, unless new ones are few.
ENOUGH_NEW = 100.0
#: Complaints are the oddest documents, and would skew the scores that the cut was found on. Once
#: they outnumber answers by `PATIENCE` they count half, and so on down to `FAINTEST`. A class
#: with under `SETTLED` labels takes them in full.
PATIENCE, FAINTEST, SETTLED = 2.0, 0.03, 20.0


def audited_part(settings: TextSettings) -> float:
    """The part of the budget that is spent at random. An error target needs more of it."""
    return 0.3 if settings.max_error >= 0 else 0.1


class TextLearner:
    """A table and its settings. A source of one document goes to `decide` and `learn`."""

    def __init__(self, table: Lexicon, settings: TextSettings) -> None:
        self.table, self.audited = table, audited_part(settings)
        self.max_error, self.share, self.growth, self.seed = settings

    def decide(
        self, source: Source
    ) -> tuple[int, bool, bool, float, float, float, tuple[float, ...]]:
        """Best class, abstain, ask, uncertainty, chance of asking, audit weight, probabilities."""
        reading, opinion = self._consider(source, 0)
        probabilities = tuple(self._spread(opinion).tolist())
        return opinion.best, *self._judge(reading, opinion), probabilities

    def learn(
        self, source: Source, classes: list[int], outcome: tuple[float, float, bool, bool] | None
    ) -> None:
        """The outcome is None for a label that was volunteered."""
        reading, opinion = self._consider(source, 0)
        if outcome and not outcome[0] and self._has_grounds(reading, opinion):
            # The model had nothing to go on when it asked. Its guess now is as fair a test.
            outcome = 1.0, self._uncertainty(opinion), opinion.best not in classes, False
        self._teach(reading, opinion, classes, outcome and Outcome(*outcome), outcome is not None)

    def score(self, source: Source, probabilities: Floats | None = None) -> Guesses:
        """Each document's best class, and its probabilities if asked. The model is not changed."""
        guesses = Guesses.empty(n_documents(source))
        for i in range(n_documents(source)):
            reading, opinion = self._consider(source, i)
            guesses.best[i], guesses.uncertainty[i] = opinion.best, self._uncertainty(opinion)
            guesses.has_grounds[i] = self._has_grounds(reading, opinion)
            guesses.is_repeat[i] = reading.is_repeat
            if probabilities is not None:
                probabilities[i] = self._spread(opinion)
        return guesses

    def run(self, source: Source, answers: Answers, verdicts: Verdicts | None) -> None:
        """Decide on each document and learn it if asked, or with no `verdicts` learn them all."""
        for i in range(n_documents(source)):
            codes = answers.codes[answers.indptr[i] : answers.indptr[i + 1]].tolist()
            if not codes and verdicts is None:
                continue
            reading, opinion = self._consider(source, i)
            guess, uncertainty, abstain = opinion.best, self._uncertainty(opinion), True
            if verdicts is None:
                weight = float(self._has_grounds(reading, opinion))
            else:
                abstain, ask, _, _, weight = self._judge(reading, opinion)
                verdicts.best[i], verdicts.uncertainty[i] = guess, uncertainty
                verdicts.abstained[i], verdicts.asked[i] = abstain, ask
                if not codes or not ask:
                    continue
            n_classes = self.table.n_classes
            labels = [answers.admit(code) for code in codes]
            if self.table.n_classes > n_classes:  # the table may have moved, and dropped terms
                reading, opinion = self._consider(source, i)
            outcome = Outcome(weight, uncertainty, guess not in labels, not abstain)
            self._teach(reading, opinion, labels, outcome, verdicts is not None)

    def _consider(self, source: Source, i: int) -> tuple[Reading, blend.Opinion]:
        reading = Reading(self.table, *read_terms(source, i))
        return reading, blend.blend_views(self.table, in_order_sum(reading.products()))

    def _uncertainty(self, opinion: blend.Opinion) -> float:
        return calibration.uncertainty_of(self.table.state["calibration"], opinion)

    def _spread(self, opinion: blend.Opinion) -> Floats:
        return calibration.spread(opinion, self._uncertainty(opinion))

    def _has_grounds(self, reading: Reading, opinion: blend.Opinion) -> bool:
        return is_ready(self.table) and reading.has_known_word and opinion.has_evidence

    def _judge(
        self, reading: Reading, opinion: blend.Opinion
    ) -> tuple[bool, bool, float, float, float]:
        table, state, uncertainty = self.table, self.table.state, self._uncertainty(opinion)
        is_trusted = has_grounds = self._has_grounds(reading, opinion)
        chance = float(self.share >= 1 or len(reading.keys) > 0)
        with _whole(table, reading.rows[:0]):
            if has_grounds:
                guess = state["audit"], reading.is_repeat, uncertainty
                audit.note(*guess)
                is_trusted = self.max_error < 0 or audit.trusts(*guess, self.max_error)
                if self.share < 1:
                    chance = budget.ask_chance(
                        state["budget"], uncertainty, self.share, self.audited
                    )
            seen = int(table.counters[[SEEN, LEARNED]].max())
            uniform = float(uniforms(self.seed, seen, 1)[0])
            asks, chance = budget.spend(state["budget"], self.share, chance, uniform)
            table.counters[SEEN] = seen + 1
            state["pace"]["backlog"] += 1
            audit.tally_decision(state["audit"], is_trusted)
        if has_grounds and not asks and uncertainty < 0.5 and state["pace"]["allowance"] >= 1:
            self._teach_itself(reading, opinion.best, 1 - uncertainty)
        weight = 1 / chance if asks and has_grounds else 0.0
        return not is_trusted, asks, uncertainty, chance, weight

    def _teach_itself(self, reading: Reading, label: int, confidence: float) -> None:
        reading.reserve()
        pace = self.table.state["pace"]
        with _whole(self.table, reading.rows):
            reading.add_rows()
            reading.add_to_profile(label, SELF_TAUGHT * confidence * float(pace["unit"]))
            reading.count(float(pace["unit"]))
            pace["allowance"] -= 1

    def _teach(
        self,
        reading: Reading,
        opinion: blend.Opinion,
        labels: list[int],
        outcome: Outcome | None,
        was_asked: bool,
    ) -> None:
        is_repeat = reading.is_repeat
        reading.reserve()
        table, state, pace = self.table, self.table.state, self.table.state["pace"]
        # Volunteered labels are a fair sample only if they are all there is, and miss no decision.
        is_chosen = outcome is None and bool(pace["backlog"] >= 2)
        calibrates = outcome is not None or (not is_chosen and bool(pace["answers"] == 0))
        if is_repeat and not was_asked and pace["new_answers"] >= ENOUGH_NEW:
            calibrates = False
        is_complaint = is_chosen and pace["answers"] and all(table.sizes[labels] >= SETTLED)
        force = max(PATIENCE / (PATIENCE + pace["complaints"]), FAINTEST) if is_complaint else 1.0
        audit_rate = self.share * self.audited if self.share < 1 else 1.0
        with _whole(table, reading.rows):
            pace["backlog"] = max(pace["backlog"] - 1, 0)
            pace["complaints"] += bool(is_complaint)
            if outcome is not None:
                pace["answers"] += 1
                pace["complaints"] = max(pace["complaints"] - 1, 0)
                if outcome.weight and not was_asked:
                    audit.note(state["audit"], is_repeat, outcome.uncertainty)
                if outcome.weight and audit.record(
                    state["audit"], is_repeat, outcome, self.max_error, audit_rate
                ):
                    state["blend"]["age"] = state["calibration"]["counts"] = 0
            pace["new_answers"] += calibrates and not is_repeat
            if was_asked:
                pace["allowance"] = min(pace["allowance"] + ALLOWANCE, MOST_ALLOWANCE)
            if len(reading.keys):
                self._update(reading, opinion, labels, calibrates, force)
            table.counters[LEARNED] += 1
        if pace["unit"] > LARGEST_UNIT:
            table.rescale()

    def _update(
        self,
        reading: Reading,
        opinion: blend.Opinion,
        labels: list[int],
        calibrates: bool,
        force: float,
    ) -> None:
        table, pace = self.table, self.table.state["pace"]
        unit, in_streak = float(pace["unit"]), self._follow_streak(min(labels))
        if calibrates and opinion.has_evidence and not in_streak and not pace["was_streak"]:
            calibration.recalibrate(table.state["calibration"], opinion, opinion.best not in labels)
            blend.fit_blend(table.state["blend"], opinion, labels)
        moved, gradients, surprise = blend.gradient(table, opinion, labels, LEAD * in_streak)
        reading.add_rows()
        if len(moved):
            reading.step(moved, gradients, surprise, unit, force)
        for label in labels:
            reading.add_to_profile(label, force * unit)
        table.masses[labels] += force * unit
        table.sizes[labels] += 1
        reading.count(unit)
        pace["unit"] *= self.growth

    def _follow_streak(self, label: int) -> bool:
        pace, size = self.table.state["pace"], self.table.sizes[label]
        rarity = blend.octaves(self.table.counters[LEARNED] + 1.0, size + 1)
        if label == pace["last"]:
            pace["streak"] += rarity
            return bool(pace["streak"] > STREAK)
        pace["last"], pace["was_streak"] = label, pace["streak"] > STREAK
        pace["streak"] = 0 if size else rarity
        return False


@contextmanager
def _whole(table: Lexicon, rows: Int32s) -> Iterator[None]:
    """Undo a document's changes if Ctrl-C comes among them."""
    arrays = table.state, table.counters, table.sizes, table.masses, table.norms
    rows, before = rows.copy(), [array.copy() for array in arrays]
    cells = table.cells[rows]
    try:
        yield
    except BaseException:
        n_rows, table.slots = table.n_rows, None
        for array, old in zip(arrays, before, strict=True):
            array[...] = old
        table.cells[rows], table.cells[table.n_rows : n_rows] = cells, 0
        raise

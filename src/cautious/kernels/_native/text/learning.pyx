"""The loop that the text models share: decide, ask, and learn."""

from libc.math cimport log

from ..csrc cimport *
from ..simd cimport simd_level
from ..stream.loop cimport LEARNED, ROWS, SEEN
from .scoring cimport at

import numpy as np

from ... import _thresholds, _tables
from ..._reference.text import budget, calibration, learning as twin

cdef int AGE = at("blend_age"), COUNTS = at("calibration_counts"), N_KNOTS = len(calibration.KNOTS)
cdef int WORSE = at("cusum_worse"), BETTER = at("cusum_better"), LATEST = at("latest")
cdef int N_RANKED = at("n_ranked"), N_ASKED = at("n_asked"), CREDIT = at("credit")
cdef int UNIT = at("unit"), TOTAL = at("total"), BACKLOG = at("backlog")
cdef int ALLOWED = at("allowance"), ANSWERS = at("answers"), NEW_ANSWERS = at("new_answers")
cdef int COMPLAINTS = at("complaints")
cdef int N_PREDICTIONS = _thresholds.N_PREDICTIONS, N_SAMPLES = _thresholds.N_SAMPLES
cdef int COUNTDOWN = _thresholds.COUNTDOWN, COST_OF_SAMPLE = _thresholds.COST_OF_SAMPLE
cdef int UNCERTAINTY = _thresholds.UNCERTAINTY, MISTAKES = _thresholds.MISTAKES, OUT_OF_SCOPE = _thresholds.OUT_OF_SCOPE
cdef int CUSUM_CORRECTIONS = at("cusum_corrections"), CORRECTIONS = at("corrections")

cdef double LARGEST_UNIT = _tables.LARGEST_UNIT, ALARM = calibration.ALARM
cdef double ALLOWANCE = twin.ALLOWANCE, MAX_ALLOWANCE = twin.MAX_ALLOWANCE
cdef double MAX_CREDIT = budget.MAX_CREDIT, MIN_CREDIT = budget.MIN_CREDIT
cdef double ENOUGH_NEW = twin.ENOUGH_NEW
cdef double PICKED_ERROR = twin.PICKED_ERROR, PICKED = twin.PICKED, MOST_PICKED = twin.MOST_PICKED
cdef double MOST_CORRECTIONS = twin.MOST_CORRECTIONS


cdef bint cusum(double *total, double usual, double other, bint is_wrong) noexcept nogil:
    cdef double now = total[0] + log(other / usual if is_wrong else (1 - other) / (1 - usual))
    total[0] = now if 0 <= now <= ALARM else 0
    return now > ALARM


cdef class TermLearner(Scorer):
    def __init__(self, table, journal, settings):
        self.share, self.audited, self.growth, self.seed, tokenizer = settings
        super().__init__(table, tokenizer)
        self.journal, self.clock, self.for_labels = journal, None, Buffer()

    cdef int review_if_due(self) except -1 nogil:
        if self.clock is None or self.clock[COUNTDOWN] <= 0:
            with gil:
                if self.journal.counters[COUNTDOWN] <= 0:
                    self.journal.review()
                self.bind_journal()
        return 0

    cdef int bind_journal(self) except -1:
        journal, self.clock = self.journal, None
        cdef const double[::1] uncertainty, familiarity, by_class, ceilings
        self.cut_arrays = journal.thresholds
        uncertainty, familiarity, by_class, ceilings = self.cut_arrays
        self.cuts = cts_cuts(
            &uncertainty[0], &familiarity[0], &by_class[0], NULL, by_class.shape[0], 0)
        if ceilings.shape[0]:
            self.cuts.ceilings, self.cuts.n_ceilings = &ceilings[0], ceilings.shape[0]
        self.guesses = journal.predictions[:, None].view(np.float32)
        self.checks = journal.samples[:, None].view(np.float32)
        self.alarms, self.clock = journal.alarms, journal.counters
        return 0

    cdef float *note(self, double uncertainty) noexcept nogil:
        cdef float *guess = &self.guesses[<int64_t> self.clock[N_PREDICTIONS], 0]
        self.describe(guess, uncertainty)
        self.clock[N_PREDICTIONS] += 1
        return guess

    cdef int decide_on(self, float *guess, double uncertainty) noexcept nogil:
        """Trust a guess that was noted, or give the reason not to."""
        cdef int reason = cts_reason(&self.cuts, self.classes, &self.found, uncertainty)
        guess[4], guess[7] = reason == 0, True
        self.clock[COUNTDOWN] -= 1
        if reason == 0:
            self.watch(UNCERTAINTY, guess[0])
        if not self.found.lacks:
            self.watch(OUT_OF_SCOPE, guess[1] < self.cuts.familiarity[1])
        return reason

    cdef void watch(self, int which, double amount) noexcept nogil:
        cdef double *alarm = &self.alarms[which, 0]
        alarm[0] = max(alarm[0] + amount - alarm[1], 0)
        if alarm[0] > alarm[2]:
            self.clock[COUNTDOWN] = 0

    cdef void check(self, const Outcome *outcome, int32_t label, bint is_change) noexcept nogil:
        """Write a record of CHECK."""
        cdef float *check = &self.checks[<int64_t> self.clock[N_SAMPLES], 0]
        check[0], check[1] = outcome.uncertainty, self.found.familiarity
        check[2] = self.found.is_repeat
        check[3], check[4], check[5] = outcome.guess, outcome.is_answered, outcome.weight
        check[6], check[7] = outcome.is_wrong, is_change
        check[8] = label if outcome.is_wrong else outcome.guess
        check[9] = outcome.probability if outcome.is_wrong else 1 - outcome.uncertainty
        self.clock[N_SAMPLES] += 1
        self.clock[COUNTDOWN] = 0 if is_change else self.clock[COUNTDOWN] - self.clock[COST_OF_SAMPLE]
        if outcome.is_answered:
            self.watch(MISTAKES, outcome.is_wrong)

    cdef int judge(self, Verdict *verdict) except -1 nogil:
        cdef int reason = self.commit(True)
        cdef double *state = self.state
        cdef double uncertainty = self.found.uncertainty
        cdef bint has_grounds = not self.found.lacks
        cdef double chance = self.share >= 1 or self.reading.terms.n > 0
        if has_grounds and self.share < 1:
            chance = cts_ask_chance(
                <int32_t *> (state + LATEST), state[N_RANKED], state[CREDIT], uncertainty,
                self.share, self.audited)
            state[N_RANKED] += 1
        state[CREDIT] = min(max(state[CREDIT] + self.share, 0), MAX_CREDIT)
        if self.share < 1 and state[CREDIT] < MIN_CREDIT:
            chance = 0
        cdef int64_t seen = max(self.counters[<int> SEEN], self.counters[<int> LEARNED])
        cdef bint asks = cts_uniform(self.seed, seen) < chance
        state[CREDIT] -= asks
        state[N_ASKED] += asks
        state[BACKLOG] += 1
        self.counters[<int> SEEN] = seen + 1
        verdict[0] = Verdict(
            reason, asks, uncertainty, chance, 1 / chance if asks and has_grounds else 0)
        if has_grounds and not asks:
            self.pass_over()
        return 0

    cdef int add_rows(self, const int32_t *labels, int64_t n) except -1 nogil:
        """Give the terms of the document in hand rows, and in them cells for its labels."""
        cdef int64_t needed, so_far = max(self.counters[<int> SEEN], self.counters[<int> LEARNED])
        cdef double growth = 1 + self.n_left / (so_far + 1.0)
        cdef cts_lists *lists = &self.lexicon.lists
        if self.counters[<int> ROWS] + self.reading.n_unseen > self.room:
            with gil:
                self.table.reserve(self.reading.n_unseen, growth)
                self.bind()
            cts_find_rows(simd_level(), self.lexicon, self.reading)
        if lists.spans:
            needed = cts_entries_needed(lists, self.reading, labels, n)
            if (lists.counters[<int> CTS_USED] + needed > self.entry_room
                    or lists.counters[<int> CTS_HELD] + needed > lists.counters[<int> CTS_MOST]):
                with gil:
                    self.table.reserve_entries(needed, growth)
                    self.bind()
                cts_find_rows(simd_level(), self.lexicon, self.reading)
        self.counters[<int> ROWS] = cts_add_rows(
            self.lexicon, self.reading, self.counters[<int> ROWS], self.room)
        if lists.spans:
            cts_list_labels(lists, self.reading, labels, n)
        return 0

    cdef void add_to_profiles(self, const int32_t *labels, int64_t n, double weight) noexcept nogil:
        cdef double unit = self.state[UNIT]
        cdef int64_t j
        for j in range(n):
            self.classes.norms[labels[j]] += cts_add_to_profile(
                simd_level(), self.lexicon, self.reading, labels[j], weight * unit, unit * (j == 0))
            self.classes.masses[labels[j]] += weight * unit
            self.classes.sizes[labels[j]] += 1
        if n == 0:
            cts_count_document(self.lexicon, self.reading, unit)
        self.state[TOTAL] += unit
        self.state[UNIT] *= self.growth

    cdef bint is_correction(self, const Outcome *outcome) noexcept nogil:
        cdef double *state = self.state
        cdef double ratio, usual = min(0.02 + 0.96 * outcome.uncertainty, PICKED_ERROR)
        if outcome.weight and state[NEW_ANSWERS] >= ENOUGH_NEW:
            ratio = PICKED_ERROR / usual if outcome.is_wrong else (1 - PICKED_ERROR) / (1 - usual)
            state[CUSUM_CORRECTIONS] = min(max(state[CUSUM_CORRECTIONS] + log(ratio), 0), MOST_PICKED)
        cdef bint is_picked = state[CUSUM_CORRECTIONS] > PICKED
        state[CORRECTIONS] = max(state[CORRECTIONS] + (1 if is_picked else -MOST_CORRECTIONS), 0)
        return is_picked and state[CORRECTIONS] <= MOST_CORRECTIONS * state[NEW_ANSWERS]

    cdef bint is_change(self, const Outcome *outcome) noexcept nogil:
        cdef double *state = self.state
        cdef double high = 0.02 + 0.96 * outcome.uncertainty
        cdef double low = 0.0001 + 0.96 * outcome.uncertainty
        cdef bint is_change = cusum(state + WORSE, high, 0.25 + 0.75 * high, outcome.is_wrong)
        cdef int knot
        if cusum(state + BETTER, low, 0.25 * low, outcome.is_wrong) or is_change:
            state[AGE] = 0
            for knot in range(N_KNOTS):
                state[COUNTS + knot] = 0
        return is_change

    cdef int teach(
        self, const int32_t *labels, int64_t n, Outcome *outcome, bint was_asked,
        bint calibrates, double weight
    ) except -1 nogil:
        """Learn the document in hand. The outcome is NULL for a label that was volunteered."""
        self.review_if_due()
        self.add_rows(labels, n)
        cdef double *state = self.state
        if self.found.is_repeat and not was_asked and state[NEW_ANSWERS] >= ENOUGH_NEW:
            calibrates = False
        state[BACKLOG] = max(state[BACKLOG] - 1, 0)
        if outcome != NULL and not was_asked and self.is_correction(outcome):
            outcome.weight, calibrates = 0, False
        if outcome != NULL:
            state[ANSWERS] += 1
            state[COMPLAINTS] = max(state[COMPLAINTS] - 1, 0)
            if outcome.weight:
                self.record(outcome, labels, n, was_asked, self.is_change(outcome))
        state[NEW_ANSWERS] += calibrates and not self.found.is_repeat
        if was_asked:
            state[ALLOWED] = min(state[ALLOWED] + ALLOWANCE, MAX_ALLOWANCE)
        if self.reading.terms.n:
            self.update(labels, n, calibrates, weight)
        self.counters[<int> LEARNED] += 1
        cdef int64_t sketch
        for sketch in self.found.sketches.own:
            if sketch:
                self.learned[sketch & (self.learned.shape[0] - 1)] = sketch
        if state[UNIT] > LARGEST_UNIT:
            with gil:
                self.table.rescale()
                self.bind()
        return 0

    cdef int commit(self, bint is_decision) except -1 nogil:
        """Stand by the prediction. For a decision, note it, and return any reason to abstain."""
        return 0

    cdef int pass_over(self) except -1 nogil:
        """A document with grounds was not asked about."""
        return 0

    cdef void report(self, int64_t i) noexcept nogil:
        """Document i of a run has been judged."""

    cdef Outcome outcome(
        self, const Verdict *verdict, int32_t guess, const int32_t *labels, int64_t n
    ) noexcept nogil:
        """What came of the last commitment."""
        return Outcome(0, 0, False, False, -1, 0)

    cdef int record(
        self, const Outcome *outcome, const int32_t *labels, int64_t n, bint was_asked,
        bint is_change
    ) except -1 nogil:
        """Write an outcome's checks and, if it was of no decision, its guesses."""
        return 0

    cdef void update(
        self, const int32_t *labels, int64_t n, bint calibrates, double weight
    ) noexcept nogil:
        """Learn from the document in hand, which has terms."""

    cdef int take(self, source) except -1:
        self.in_hand = None
        self.open(source)
        self.read(0)
        self.predict(True)
        return 0

    cdef int32_t *take_with(self, source, list classes) except NULL:
        """Have a document in hand, and give its labels, which last until the next such call."""
        cdef int32_t *labels = <int32_t *> self.for_labels.reserve(len(classes) * sizeof(int32_t))
        cdef Py_ssize_t j
        for j in range(len(classes)):
            labels[j] = classes[j]
        if self.in_hand is None or source[0] is not self.in_hand:
            self.take(source)
        self.in_hand = None
        return labels

    def decide(self, source):
        cdef Verdict verdict
        cdef int32_t k
        self.take(source)
        best = self.prediction.best
        cdef double *spread = <double *> self.for_labels.reserve(self.classes.n * sizeof(double))
        self.spread(spread)
        probabilities = tuple([spread[k] for k in range(self.classes.n)])
        self.judge(&verdict)
        if verdict.ask and isinstance(source, list):
            self.in_hand = source[0]
        return (
            best, verdict.reason, verdict.ask, verdict.uncertainty, verdict.ask_probability,
            verdict.audit_weight, probabilities)

    def learn(self, source, list classes not None, outcome):
        cdef int32_t *labels = self.take_with(source, classes)
        cdef Verdict now
        cdef Outcome given
        (given.weight, given.uncertainty, given.is_wrong, given.is_answered, given.guess,
         given.probability) = outcome
        if given.weight == 0 and not self.found.lacks:
            now = Verdict(CAUTIOUS_UNTRAINED, True, self.found.uncertainty, 1, 1)
            self.commit(False)
            given = self.outcome(&now, self.prediction.best, labels, len(classes))
        self.teach(labels, len(classes), &given, True, True, 1)

    def volunteer(self, source, list classes not None, bint calibrates, double weight):
        self.teach(self.take_with(source, classes), len(classes), NULL, False, calibrates, weight)

    def run(self, source, answers, decisions):
        cdef const int64_t[::1] indptr = answers.indptr
        cdef const int32_t[::1] codes = answers.codes
        cdef int32_t[::1] class_of = np.full(answers.n_codes, -1, np.int32)
        cdef int32_t[::1] labels = np.empty(answers.n_codes + 1, np.int32)
        cdef bint deciding = decisions is not None, is_new
        cdef int32_t[::1] best = None
        cdef uint8_t[::1] abstained = None, asked = None
        cdef double[::1] uncertainty = None
        if deciding:
            best, uncertainty = decisions.best, decisions.uncertainty
            abstained, asked = decisions.abstained.view(np.uint8), decisions.asked.view(np.uint8)
        cdef Verdict verdict
        cdef Outcome outcome
        cdef int64_t i, j, n
        cdef int32_t code, guess
        self.open(source)
        with nogil:
            for i in range(self.reader.n_documents):
                n = indptr[i + 1] - indptr[i]
                if n == 0 and not deciding:
                    continue
                self.read(i)
                self.predict(True)
                guess = self.prediction.best
                if deciding:
                    self.judge(&verdict)
                    self.report(i)
                    best[i], uncertainty[i] = guess, verdict.uncertainty
                    abstained[i], asked[i] = verdict.reason != 0, verdict.ask
                    if n == 0 or not verdict.ask:
                        continue
                else:
                    verdict = Verdict(
                        CAUTIOUS_UNTRAINED, True, self.found.uncertainty, 1, not self.found.lacks)
                    self.commit(False)
                is_new = False
                n -= codes[indptr[i]] < 0  # no tags
                for j in range(n):
                    code = codes[indptr[i] + j]
                    if class_of[code] < 0:
                        with gil:
                            class_of[code] = answers.admit(code)
                            self.bind()
                        is_new = True
                    labels[j] = class_of[code]
                if is_new:  # the table may have moved, and dropped terms
                    self.predict(True)
                outcome = self.outcome(&verdict, guess, &labels[0], n)
                self.teach(&labels[0], n, &outcome, deciding, True, 1)

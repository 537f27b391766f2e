"""The loop of TextClassifier: form an opinion, decide, and learn."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from .csrc cimport *
from .signals cimport poll
from .simd cimport simd_level
from .stream cimport CLASSES, LEARNED, ROWS, SEEN
from .terms cimport TermReader
from .tokens cimport Buffer

import numpy as np

from .. import _lexicon
from .._structures import Guesses
from .._reference import text as twin

ctypedef struct Pace:
    double unit, total, last, streak, was_streak, backlog, allowance, answers, new_answers
    double complaints

ctypedef struct State:
    cts_blend blend
    cts_calibration calibration
    cts_audit audit
    cts_budget budget
    Pace pace

ctypedef struct Verdict:
    bint abstain, ask
    double uncertainty, ask_probability, audit_weight

if sizeof(State) != _lexicon.STATE.itemsize:
    raise ImportError("the compiled text model does not match the Python source")

cdef double LARGEST_UNIT = _lexicon.LARGEST_UNIT
cdef double STREAK = twin.STREAK, LEAD = twin.LEAD, SELF_TAUGHT = twin.SELF_TAUGHT
cdef double ALLOWANCE = twin.ALLOWANCE, MOST_ALLOWANCE = twin.MOST_ALLOWANCE
cdef double ENOUGH_NEW = twin.ENOUGH_NEW, SETTLED = twin.SETTLED
cdef double PATIENCE = twin.PATIENCE, FAINTEST = twin.FAINTEST


@cython.final
cdef class TextLearner:
    cdef readonly object table
    cdef double max_error, share, growth, audited
    cdef uint64_t seed
    cdef TermReader reader
    cdef cts_reading *reading

    cdef tuple bound  # the table's arrays, which the pointers below are into
    cdef cts_lexicon lexicon
    cdef cts_classes classes
    cdef State *state
    cdef int64_t *counters
    cdef const uint8_t *declared
    cdef int64_t room, work
    cdef int64_t n_left  # documents of the batch, after the one in hand

    cdef Buffer for_classes
    cdef cts_opinion opinion
    cdef bint is_repeat
    cdef object in_hand  # the text that the opinion is of, if the model has learned nothing since
    cdef float *sums
    cdef float *gradients
    cdef int32_t *moved

    def __init__(self, table, settings):
        self.table, self.audited = table, twin.audited_part(settings)
        self.max_error, self.share, self.growth, self.seed = settings
        self.reader, self.for_classes = TermReader(), Buffer()
        self.reading = &self.reader.reading

    cdef int bind(self) except -1:
        """Point at the table's arrays. This follows any call that may replace them."""
        table = self.table
        if self.bound is None or table.slots is not self.bound[0]:
            self.rebind(table)
        self.classes.n = self.counters[<int> CLASSES]
        return 0

    cdef int rebind(self, table) except -1:
        self.bound = None
        bound = (
            table.free_slots() if table.slots is None else table.slots, table.cells, table.keys,
            table.sizes, table.masses, table.norms, table.counters,
            table.declared.view(np.uint8), table.state.reshape(1).view(np.uint8))
        cdef int32_t[:, ::1] slots = bound[0]
        cdef float[:, :, ::1] cells = bound[1]
        cdef int32_t[::1] keys = bound[2]
        cdef double[::1] sizes = bound[3], masses = bound[4], norms = bound[5]
        cdef int64_t[::1] counters = bound[6]
        cdef uint8_t[::1] declared = bound[7], state = bound[8]
        cdef int64_t stride = cells.shape[2]
        self.lexicon = cts_lexicon(
            &cells[0, 0, 0], &keys[0], <cts_slot *> &slots[0, 0], stride, _lexicon.SALT,
            65 - int(len(bound[0])).bit_length())
        self.classes = cts_classes(0, &sizes[0], &masses[0], &norms[0])
        self.state, self.counters, self.declared = <State *> &state[0], &counters[0], &declared[0]
        self.room = cells.shape[0]

        cdef double *memory = <double *> self.for_classes.reserve(7 * stride * sizeof(double))
        self.opinion.scores, self.opinion.probabilities = memory, memory + stride
        self.opinion.views = <cts_views *> (memory + 2 * stride)
        self.sums = <float *> (memory + 5 * stride)
        self.gradients = self.sums + 2 * stride
        self.moved = <int32_t *> (self.gradients + stride)
        if table.slots is None:
            with nogil:
                cts_index_rows(&self.lexicon, self.counters[<int> ROWS])
            table.slots = bound[0]
        self.bound = bound
        return 0

    cdef int read(self, int64_t i) except -1 nogil:
        cdef int64_t cells = (self.reading.terms.n + 32) * self.lexicon.stride
        poll(&self.work, self.reader.cost + cells // 4 + 500)
        self.reader.read(i)
        self.n_left = self.reader.n_documents - i - 1
        cts_add_fingerprint(simd_level(), &self.reading.terms)
        return 0

    cdef void consider(self) noexcept nogil:
        cdef Pace *pace = &self.state.pace
        cts_find_rows(simd_level(), &self.lexicon, self.reading)
        cdef int64_t last = self.reading.terms.n - 1  # the fingerprint
        self.is_repeat = last >= 0 and self.reading.rows[last] > 0
        cts_weigh(simd_level(), &self.lexicon, pace.total, pace.unit, self.reading)
        cts_sum_planes(simd_level(), &self.lexicon, self.reading, self.sums)
        cts_blend_views(
            &self.state.blend, &self.classes, self.sums, self.lexicon.stride, pace.unit,
            &self.opinion)

    cdef bint has_grounds(self) noexcept nogil:
        return (
            cts_is_ready(self.classes.sizes, self.declared, self.classes.n)
            and self.reading.n_known_words > 0 and self.opinion.has_evidence)

    cdef double uncertainty(self) noexcept nogil:
        return cts_uncertainty(&self.state.calibration, &self.classes, &self.opinion)

    cdef void spread(self, double *probabilities) noexcept nogil:
        cts_spread(&self.classes, &self.opinion, self.uncertainty(), probabilities)

    cdef int64_t documents_so_far(self) noexcept nogil:
        return max(self.counters[<int> SEEN], self.counters[<int> LEARNED])

    cdef int judge(self, Verdict *verdict) except -1 nogil:
        cdef State *state = self.state
        cdef bint has_grounds = self.has_grounds(), is_trusted = has_grounds
        cdef double uncertainty = self.uncertainty()
        cdef double chance = self.share >= 1 or self.reading.terms.n > 0
        if has_grounds:
            cts_note(&state.audit, self.is_repeat, uncertainty)
            if self.max_error >= 0:
                is_trusted = cts_trusts(&state.audit, self.is_repeat, uncertainty, self.max_error)
            if self.share < 1:
                chance = cts_ask_chance(&state.budget, uncertainty, self.share, self.audited)
        cdef int64_t seen = self.documents_so_far()
        cdef bint asks = cts_spend(&state.budget, self.share, &chance, cts_uniform(self.seed, seen))
        self.counters[<int> SEEN] = seen + 1
        state.pace.backlog += 1
        cts_tally_decision(&state.audit, is_trusted)
        verdict[0] = Verdict(
            not is_trusted, asks, uncertainty, chance, 1 / chance if asks and has_grounds else 0)
        if has_grounds and not asks and uncertainty < 0.5 and state.pace.allowance >= 1:
            self.teach_itself(1 - uncertainty)
        return 0

    cdef int teach_itself(self, double confidence) except -1 nogil:
        cdef int32_t label = self.opinion.best
        self.add_rows()
        cdef Pace *pace = &self.state.pace
        self.classes.norms[label] += cts_add_to_profile(
            simd_level(), &self.lexicon, self.reading, label, SELF_TAUGHT * confidence * pace.unit,
            pace.unit)
        pace.total += pace.unit
        pace.allowance -= 1
        return 0

    cdef int add_rows(self) except -1 nogil:
        if self.counters[<int> ROWS] + self.reading.n_unseen > self.room:
            with gil:
                self.table.reserve(
                    self.reading.n_unseen, 1 + self.n_left / (self.documents_so_far() + 1.0))
                self.bind()
            cts_find_rows(simd_level(), &self.lexicon, self.reading)
        self.counters[<int> ROWS] = cts_add_rows(
            &self.lexicon, self.reading, self.counters[<int> ROWS], self.room)
        return 0

    cdef int teach(
        self, const int32_t *labels, int64_t n, const cts_outcome *outcome, bint was_asked
    ) except -1 nogil:
        """Learn the document in hand. The outcome is NULL for a label that was volunteered."""
        self.add_rows()
        cdef State *state = self.state
        cdef Pace *pace = &state.pace
        cdef bint is_chosen = outcome == NULL and pace.backlog >= 2, is_wrong = True
        cdef bint calibrates = outcome != NULL or (not is_chosen and pace.answers == 0)
        if self.is_repeat and not was_asked and pace.new_answers >= ENOUGH_NEW:
            calibrates = False
        cdef bint is_complaint = is_chosen and pace.answers > 0
        cdef int64_t j
        for j in range(n):
            is_wrong &= labels[j] != self.opinion.best
            is_complaint &= self.classes.sizes[labels[j]] >= SETTLED
        cdef double force = 1
        if is_complaint:
            force = max(PATIENCE / (PATIENCE + pace.complaints), FAINTEST)
            pace.complaints += 1
        pace.backlog = max(pace.backlog - 1, 0)
        if outcome != NULL:
            pace.answers += 1
            pace.complaints = max(pace.complaints - 1, 0)
            if outcome.weight > 0 and not was_asked:
                cts_note(&state.audit, self.is_repeat, outcome.uncertainty)
            if outcome.weight > 0 and cts_record(
                    &state.audit, self.is_repeat, outcome, self.max_error, self.audit_rate()):
                state.blend.age = 0
                cts_loosen(&state.calibration)
        pace.new_answers += calibrates and not self.is_repeat
        if was_asked:
            pace.allowance = min(pace.allowance + ALLOWANCE, MOST_ALLOWANCE)
        if self.reading.terms.n == 0:
            self.counters[<int> LEARNED] += 1
            return 0

        cdef bint in_streak = self.follow_streak(labels, n)
        if calibrates and self.opinion.has_evidence and not in_streak and not pace.was_streak:
            cts_recalibrate(&state.calibration, &self.opinion, is_wrong)
            cts_fit_blend(&state.blend, &self.classes, &self.opinion, labels, n)
        cdef double surprise
        cdef int32_t n_moved = cts_gradient(
            &self.classes, &self.opinion, labels, n, LEAD * in_streak, self.moved, self.gradients,
            &surprise)
        if n_moved:
            cts_step(
                simd_level(), &self.lexicon, self.reading, self.moved, self.gradients, n_moved,
                surprise, pace.unit, force)
        for j in range(n):
            self.classes.norms[labels[j]] += cts_add_to_profile(
                simd_level(), &self.lexicon, self.reading, labels[j], force * pace.unit,
                pace.unit * (j == 0))
            self.classes.masses[labels[j]] += force * pace.unit
            self.classes.sizes[labels[j]] += 1
        pace.total += pace.unit
        pace.unit *= self.growth
        self.counters[<int> LEARNED] += 1
        if pace.unit > LARGEST_UNIT:
            with gil:
                self.table.rescale()
                self.bind()
        return 0

    cdef double audit_rate(self) noexcept nogil:
        return self.share * self.audited if self.share < 1 else 1

    cdef bint follow_streak(self, const int32_t *labels, int64_t n) noexcept nogil:
        cdef Pace *pace = &self.state.pace
        cdef int32_t label = labels[0]
        cdef int64_t j
        for j in range(n):
            label = min(label, labels[j])
        cdef double size = self.classes.sizes[label]
        cdef double rarity = cts_octaves(self.counters[<int> LEARNED] + 1.0, size + 1)
        if label == pace.last:
            pace.streak += rarity
            return pace.streak > STREAK
        pace.last, pace.was_streak = label, pace.streak > STREAK
        pace.streak = 0 if size else rarity
        return False

    cdef int take(self, source) except -1:
        self.in_hand = None
        self.reader.open(source)
        self.bind()
        self.read(0)
        self.consider()
        return 0

    def decide(self, source):
        cdef Verdict verdict
        cdef int32_t k
        self.take(source)
        best = self.opinion.best
        self.spread(self.opinion.scores)  # which nothing reads again
        probabilities = tuple([self.opinion.scores[k] for k in range(self.classes.n)])
        self.judge(&verdict)
        if verdict.ask and isinstance(source, list):
            self.in_hand = source[0]
        return (
            best, verdict.abstain, verdict.ask, verdict.uncertainty, verdict.ask_probability,
            verdict.audit_weight, probabilities)

    def learn(self, source, list classes not None, outcome):
        cdef cts_outcome given
        cdef Buffer buffer = Buffer()
        cdef int64_t j, n = len(classes)
        cdef int32_t *labels = <int32_t *> buffer.reserve(n * sizeof(int32_t))
        for j in range(n):
            labels[j] = classes[j]
        if self.in_hand is None or source[0] is not self.in_hand:
            self.take(source)
        self.in_hand = None
        if outcome is None:
            self.teach(labels, n, NULL, False)
        else:
            given.weight, given.uncertainty, given.is_wrong, given.was_answered = outcome
            if given.weight == 0 and self.has_grounds():
                given = cts_outcome(1, self.uncertainty(), self.opinion.best not in classes, False)
            self.teach(labels, n, &given, True)

    def score(self, source, double[:, ::1] probabilities=None):
        self.reader.open(source)
        self.bind()
        guesses = Guesses.empty(self.reader.n_documents)
        cdef int32_t[::1] best = guesses.best
        cdef double[::1] uncertainty = guesses.uncertainty
        cdef uint8_t[::1] has_grounds = guesses.has_grounds.view(np.uint8)
        cdef uint8_t[::1] is_repeat = guesses.is_repeat.view(np.uint8)
        cdef int64_t i
        with nogil:
            for i in range(self.reader.n_documents):
                self.read(i)
                self.consider()
                best[i], uncertainty[i] = self.opinion.best, self.uncertainty()
                has_grounds[i], is_repeat[i] = self.has_grounds(), self.is_repeat
                if probabilities is not None:
                    self.spread(&probabilities[i, 0])
        return guesses

    def run(self, source, answers, verdicts):
        cdef const int64_t[::1] indptr = answers.indptr
        cdef const int32_t[::1] codes = answers.codes
        cdef int32_t[::1] class_of = np.full(answers.n_codes, -1, np.int32)
        cdef int32_t[::1] labels = np.empty(answers.n_codes, np.int32)
        cdef bint deciding = verdicts is not None, is_new
        cdef int32_t[::1] best = None
        cdef uint8_t[::1] abstained = None, asked = None
        cdef double[::1] uncertainty = None
        if deciding:
            best, uncertainty = verdicts.best, verdicts.uncertainty
            abstained, asked = verdicts.abstained.view(np.uint8), verdicts.asked.view(np.uint8)
        cdef Verdict verdict
        cdef cts_outcome outcome
        cdef int64_t i, j, n
        cdef int32_t code, guess
        self.reader.open(source)
        self.bind()
        with nogil:
            for i in range(self.reader.n_documents):
                n = indptr[i + 1] - indptr[i]
                if n == 0 and not deciding:
                    continue
                self.read(i)
                self.consider()
                guess = self.opinion.best
                if deciding:
                    self.judge(&verdict)
                    best[i], uncertainty[i] = guess, verdict.uncertainty
                    abstained[i], asked[i] = verdict.abstain, verdict.ask
                    if n == 0 or not verdict.ask:
                        continue
                    outcome = cts_outcome(
                        verdict.audit_weight, verdict.uncertainty, True, not verdict.abstain)
                else:
                    outcome = cts_outcome(self.has_grounds(), self.uncertainty(), True, False)
                is_new = False
                for j in range(n):
                    code = codes[indptr[i] + j]
                    if class_of[code] < 0:
                        with gil:
                            class_of[code] = answers.admit(code)
                            self.bind()
                        is_new = True
                    labels[j] = class_of[code]
                    outcome.is_wrong &= labels[j] != guess
                if is_new:  # the table may have moved, and dropped terms
                    self.consider()
                self.teach(&labels[0], n, &outcome, deciding)

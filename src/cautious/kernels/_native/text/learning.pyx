"""The loop that the text models share: predict, decide, ask, and learn.

_reference/text/learning.py explains each step.
"""

from libc.math cimport log

from ..csrc cimport *
from ..simd cimport simd_level
from ..stream.loop cimport LEARNED, ROWS, SEEN
from .scoring cimport state_index
from .terms cimport ReadAhead

from itertools import compress

import numpy as np

from ... import _tables, _thresholds
from ..._reference.text import budget, calibration
from ..._reference.text import learning as reference

cdef int BLEND_AGE = state_index("blend_age")
cdef int CALIBRATION_COUNTS = state_index("calibration_counts")
cdef int CUSUM_WORSE = state_index("cusum_worse")
cdef int CUSUM_BETTER = state_index("cusum_better")
cdef int LATEST = state_index("latest")
cdef int N_RANKED = state_index("n_ranked")
cdef int N_ASKED = state_index("n_asked")
cdef int CREDIT = state_index("credit")
cdef int UNIT = state_index("unit")
cdef int TOTAL = state_index("total")
cdef int BACKLOG = state_index("backlog")
cdef int ALLOWANCE = state_index("allowance")
cdef int ANSWERS = state_index("answers")
cdef int NEW_ANSWERS = state_index("new_answers")
cdef int CUSUM_CORRECTIONS = state_index("cusum_corrections")
cdef int CORRECTIONS = state_index("corrections")
cdef int COMPLAINTS = state_index("complaints")

cdef int N_PREDICTIONS = _thresholds.N_PREDICTIONS
cdef int N_SAMPLES = _thresholds.N_SAMPLES
cdef int COUNTDOWN = _thresholds.COUNTDOWN
cdef int COST_OF_SAMPLE = _thresholds.COST_OF_SAMPLE
cdef int UNCERTAINTY = _thresholds.UNCERTAINTY
cdef int MISTAKES = _thresholds.MISTAKES
cdef int OUT_OF_SCOPE = _thresholds.OUT_OF_SCOPE

cdef double LARGEST_UNIT = _tables.LARGEST_UNIT
cdef int N_KNOTS = len(calibration.KNOTS)
cdef double ALARM = calibration.ALARM
cdef double MAX_CREDIT = budget.MAX_CREDIT
cdef double MIN_CREDIT = budget.MIN_CREDIT
cdef double ALLOWANCE_PER_ANSWER = reference.ALLOWANCE_PER_ANSWER
cdef double MAX_ALLOWANCE = reference.MAX_ALLOWANCE
cdef double ENOUGH_NEW = reference.ENOUGH_NEW
cdef double CORRECTION_ERROR = reference.CORRECTION_ERROR
cdef double CORRECTION_ALARM = reference.CORRECTION_ALARM
cdef double MAX_CORRECTION_EVIDENCE = reference.MAX_CORRECTION_EVIDENCE
cdef double MAX_CORRECTION_SHARE = reference.MAX_CORRECTION_SHARE

cdef int MIN_READ_AHEAD = 256  # texts. Fewer take about as long to read as a thread does to start


cdef class TermLearner(Scorer):
    """A text model that decides on documents and learns their labels."""

    def __init__(self, table, journal, settings):
        self.budget, self.audited, self.growth, self.seed, tokenizer, self.reads_ahead = settings
        super().__init__(table, tokenizer)
        self.journal = journal
        self.journal_counters = None
        self.scratch = Buffer()

    def run(self, source, answers, decisions):
        self.open(source)
        texts = self.reader.texts
        if not self.reads_ahead or texts is None or len(texts) < MIN_READ_AHEAD:
            self.run_documents(answers, decisions)
            return
        if decisions is None:  # then only the labelled ones are read
            texts = list(compress(texts, np.diff(answers.indptr).tolist()))
        try:
            with ReadAhead(texts, self.reader.tokenizer) as self.reader.ahead:
                self.run_documents(answers, decisions)
        finally:
            self.reader.ahead = None

    cdef int run_documents(self, answers, decisions) except -1:
        cdef const int64_t[::1] indptr = answers.indptr
        cdef const int32_t[::1] codes = answers.codes
        cdef int32_t[::1] class_of = np.full(answers.n_codes, -1, np.int32)
        cdef int32_t[::1] labels = np.empty(answers.n_codes + 1, np.int32)

        cdef bint is_deciding = decisions is not None
        cdef int32_t[::1] best = None
        cdef uint8_t[::1] abstained = None
        cdef uint8_t[::1] asked = None
        cdef double[::1] uncertainty = None
        if is_deciding:
            best = decisions.best
            abstained = decisions.abstained.view(np.uint8)
            asked = decisions.asked.view(np.uint8)
            uncertainty = decisions.uncertainty

        cdef Decision decision
        cdef Outcome outcome
        cdef int64_t i, j, n_labels
        cdef int32_t code, predicted
        cdef bint has_new_code
        with nogil:
            for i in range(self.reader.n_documents):
                n_labels = indptr[i + 1] - indptr[i]
                if n_labels == 0 and not is_deciding:
                    continue
                self.read(i)
                self.predict(True)
                predicted = self.prediction.best
                if is_deciding:
                    self.make_decision(&decision)
                    self.report(i)
                    best[i] = predicted
                    uncertainty[i] = decision.uncertainty
                    abstained[i] = decision.reason != CAUTIOUS_TRUSTED
                    asked[i] = decision.ask
                    if n_labels == 0 or not decision.ask:
                        continue
                else:
                    self.commit_without_deciding(&decision)

                if codes[indptr[i]] < 0:  # the document is known to have no tags
                    n_labels = 0
                has_new_code = False
                for j in range(n_labels):
                    code = codes[indptr[i] + j]
                    if class_of[code] < 0:
                        with gil:
                            class_of[code] = answers.admit(code)
                            self.bind()
                        has_new_code = True
                    labels[j] = class_of[code]
                if has_new_code:  # the table may have moved, and dropped terms
                    self.predict(True)
                outcome = self.outcome(&decision, predicted, &labels[0], n_labels)
                self.learn_current(&labels[0], n_labels, &outcome, is_deciding, True, 1)
        return 0

    def decide(self, source):
        cdef Decision decision
        cdef int32_t k
        self.predict_one(source)
        best = self.prediction.best
        cdef double *written = <double *> self.scratch.reserve(self.classes.n * sizeof(double))
        self.write_probabilities(written)
        probabilities = tuple([written[k] for k in range(self.classes.n)])
        self.make_decision(&decision)
        if decision.ask and isinstance(source, list):
            self.current_text = source[0]
        return (
            best, decision.reason, decision.ask, decision.uncertainty, decision.ask_probability,
            decision.sample_weight, probabilities)

    def learn(self, source, list classes not None, tuple raw_outcome not None):
        cdef int32_t *labels = self.prepare_to_learn(source, classes)
        cdef Decision decision
        cdef Outcome c_outcome
        (c_outcome.weight, c_outcome.uncertainty, c_outcome.is_wrong, c_outcome.is_answered,
         c_outcome.predicted, c_outcome.probability) = raw_outcome
        if c_outcome.weight == 0 and not self.assessment.forced_reason:
            # The decision was no calibration sample, but the prediction now is as fair a test.
            self.commit_without_deciding(&decision)
            c_outcome = self.outcome(&decision, self.prediction.best, labels, len(classes))
        self.learn_current(labels, len(classes), &c_outcome, True, True, 1)

    def volunteer(self, source, list classes not None, bint calibrates, double weight):
        cdef int32_t *labels = self.prepare_to_learn(source, classes)
        self.learn_current(labels, len(classes), NULL, False, calibrates, weight)

    cdef int predict_one(self, source) except -1:
        self.current_text = None
        self.open(source)
        self.read(0)
        self.predict(True)
        return 0

    cdef int32_t *prepare_to_learn(self, source, list classes) except NULL:
        """Score a document, unless `decide` just has, and return its labels in the scratch."""
        cdef int32_t *labels = <int32_t *> self.scratch.reserve(len(classes) * sizeof(int32_t))
        cdef Py_ssize_t j
        for j in range(len(classes)):
            labels[j] = classes[j]
        if self.current_text is None or source[0] is not self.current_text:
            self.predict_one(source)
        self.current_text = None
        return labels

    # What a model of classes and a model of tags do differently.

    cdef int commit(self, bint is_decision) except -1 nogil:
        """Fix the prediction that the label will be compared with.

        For a decision, also record it, and return the reason to abstain or CAUTIOUS_TRUSTED.
        """
        return CAUTIOUS_TRUSTED

    cdef Outcome outcome(
        self, const Decision *decision, int32_t predicted, const int32_t *labels, int64_t n_labels
    ) noexcept nogil:
        """Compare the prediction that was last committed with the labels."""
        return Outcome(0, 0, False, False, -1, 0)

    cdef int record_outcome(
        self, const Outcome *outcome, const int32_t *labels, int64_t n_labels, bint was_asked,
        bint is_change
    ) except -1 nogil:
        """Write an outcome's calibration samples and, if no decision did, its predictions."""
        return 0

    cdef void update(
        self, const int32_t *labels, int64_t n_labels, bint calibrates, double weight
    ) noexcept nogil:
        """Update the model with the current document, which has terms."""

    cdef int self_train(self) except -1 nogil:
        """Make any use of a document that has evidence and was not asked about."""
        return 0

    cdef void report(self, int64_t i) noexcept nogil:
        """Write any further output for document i of a run, which has just been decided."""

    # Deciding.

    cdef int make_decision(self, Decision *decision) except -1 nogil:
        """Apply the thresholds to the current document, and draw whether to ask for its label."""
        cdef int reason = self.commit(True)
        cdef double *state = self.state
        cdef double uncertainty = self.assessment.uncertainty
        cdef bint has_evidence = not self.assessment.forced_reason
        cdef double chance
        if self.budget >= 1:
            chance = 1
        elif has_evidence:
            chance = cts_ask_chance(
                <int32_t *> (state + LATEST), state[N_RANKED], state[CREDIT], uncertainty,
                self.budget, self.audited)
            state[N_RANKED] += 1
        else:
            chance = 1 if self.document.terms.n else 0

        state[CREDIT] = min(max(state[CREDIT] + self.budget, 0), MAX_CREDIT)
        if self.budget < 1 and state[CREDIT] < MIN_CREDIT:
            chance = 0
        cdef int64_t n_seen = max(self.counters[<int> SEEN], self.counters[<int> LEARNED])
        cdef bint asks = cts_uniform(self.seed, n_seen) < chance
        if asks:
            state[CREDIT] -= 1
            state[N_ASKED] += 1
        state[BACKLOG] += 1
        self.counters[<int> SEEN] = n_seen + 1

        cdef double sample_weight = 1 / chance if asks and has_evidence else 0
        decision[0] = Decision(reason, asks, uncertainty, chance, sample_weight)
        if has_evidence and not asks:
            self.self_train()
        return 0

    cdef int commit_without_deciding(self, Decision *decision) except -1 nogil:
        """Commit to a prediction whose label is certain to come, and which nobody is given."""
        cdef double weight = 0 if self.assessment.forced_reason else 1
        decision[0] = Decision(CAUTIOUS_UNTRAINED, True, self.assessment.uncertainty, 1, weight)
        return self.commit(False)

    cdef int apply_thresholds(self, PredictionRecord *record, double uncertainty) noexcept nogil:
        """Make a recorded prediction a decision, and return its reason to abstain."""
        cdef int reason = cts_reason(&self.thresholds, self.classes, &self.assessment, uncertainty)
        record.is_answered = reason == CAUTIOUS_TRUSTED
        record.is_decision = True
        self.journal_counters[COUNTDOWN] -= 1
        if reason == CAUTIOUS_TRUSTED:
            self.update_alarm(UNCERTAINTY, record.uncertainty)
        if not self.assessment.forced_reason:
            self.update_alarm(OUT_OF_SCOPE, record.ood_score < self.thresholds.ood_score[1])
        return reason

    # The journal.

    cdef int review_if_due(self) except -1 nogil:
        if self.journal_counters is None or self.journal_counters[COUNTDOWN] <= 0:
            with gil:
                if self.journal.counters[COUNTDOWN] <= 0:
                    self.journal.review()
                self.bind_journal()
        return 0

    cdef int bind_journal(self) except -1:
        """Point at the journal's arrays, which a review may replace."""
        journal = self.journal
        self.journal_counters = None
        self.threshold_arrays = journal.thresholds
        cdef const double[::1] uncertainty, ood_score, by_class, miss_probability
        uncertainty, ood_score, by_class, miss_probability = self.threshold_arrays
        self.thresholds.uncertainty = &uncertainty[0]
        self.thresholds.ood_score = &ood_score[0]
        self.thresholds.by_class = &by_class[0]
        self.thresholds.n_by_class = by_class.shape[0]
        self.thresholds.miss_probability = (
            &miss_probability[0] if miss_probability.shape[0] else NULL)
        self.thresholds.n_miss_probability = miss_probability.shape[0]
        self.predictions = journal.predictions[:, None].view(np.float32)
        self.samples = journal.samples[:, None].view(np.float32)
        self.alarms = journal.alarms
        self.journal_counters = journal.counters
        return 0

    cdef PredictionRecord *record_prediction(self, double uncertainty) noexcept nogil:
        cdef int64_t row = <int64_t> self.journal_counters[N_PREDICTIONS]
        cdef PredictionRecord *record = <PredictionRecord *> &self.predictions[row, 0]
        self.write_prediction(record, uncertainty)
        self.journal_counters[N_PREDICTIONS] += 1
        return record

    cdef void record_sample(
        self, const Outcome *outcome, int32_t label, bint is_change
    ) noexcept nogil:
        """Write a calibration sample. `label` is the true class, if the prediction was wrong."""
        cdef double *counters = &self.journal_counters[0]
        cdef SampleRecord *sample = <SampleRecord *> &self.samples[<int64_t> counters[N_SAMPLES], 0]
        sample.uncertainty = outcome.uncertainty
        sample.ood_score = self.assessment.ood_score
        sample.is_repeat = self.assessment.is_repeat
        sample.predicted = outcome.predicted
        sample.is_answered = outcome.is_answered
        sample.weight = outcome.weight
        sample.is_wrong = outcome.is_wrong
        sample.is_change = is_change
        sample.label = label if outcome.is_wrong else outcome.predicted
        sample.probability = outcome.probability if outcome.is_wrong else 1 - outcome.uncertainty
        counters[N_SAMPLES] += 1
        counters[COUNTDOWN] = 0 if is_change else counters[COUNTDOWN] - counters[COST_OF_SAMPLE]
        if outcome.is_answered:
            self.update_alarm(MISTAKES, outcome.is_wrong)

    cdef void update_alarm(self, int alarm, double amount) noexcept nogil:
        """Add to one of the journal's CUSUMs, and end the countdown if it passes its limit."""
        cdef double usual = self.alarms[alarm, 1]
        cdef double limit = self.alarms[alarm, 2]
        cdef double total = max(self.alarms[alarm, 0] + amount - usual, 0)
        self.alarms[alarm, 0] = total
        if total > limit:
            self.journal_counters[COUNTDOWN] = 0

    # Learning.

    cdef int learn_current(
        self, const int32_t *labels, int64_t n_labels, const Outcome *outcome, bint was_asked,
        bint calibrates, double weight
    ) except -1 nogil:
        """Learn the current document. The outcome is NULL for a label that was volunteered."""
        self.review_if_due()
        self.add_rows(labels, n_labels)
        cdef double *state = self.state
        if self.assessment.is_repeat and not was_asked and state[NEW_ANSWERS] >= ENOUGH_NEW:
            calibrates = False
        state[BACKLOG] = max(state[BACKLOG] - 1, 0)
        if outcome != NULL:
            state[ANSWERS] += 1
            state[COMPLAINTS] = max(state[COMPLAINTS] - 1, 0)
            if not was_asked and self.is_correction(outcome):
                calibrates = False
            elif outcome.weight:
                self.record_outcome(
                    outcome, labels, n_labels, was_asked, self.detect_change(outcome))
        if calibrates and not self.assessment.is_repeat:
            state[NEW_ANSWERS] += 1
        if was_asked:
            state[ALLOWANCE] = min(state[ALLOWANCE] + ALLOWANCE_PER_ANSWER, MAX_ALLOWANCE)
        if self.document.terms.n:
            self.update(labels, n_labels, calibrates, weight)
        self.counters[<int> LEARNED] += 1
        cdef int64_t sketch
        for sketch in self.assessment.sketches.to_store:
            if sketch:
                self.sketches[sketch & (self.sketches.shape[0] - 1)] = sketch
        if state[UNIT] > LARGEST_UNIT:
            with gil:
                self.table.rescale()
                self.bind()
        return 0

    cdef int add_rows(self, const int32_t *labels, int64_t n_labels) except -1 nogil:
        """Give the current document's terms rows, and in them cells for its labels."""
        cdef int64_t n_seen = max(self.counters[<int> SEEN], self.counters[<int> LEARNED])
        cdef double growth = 1 + self.n_left / (n_seen + 1.0)  # of the stream, by the batch's end
        cdef cts_lists *lists = &self.term_table.lists
        cdef int64_t needed
        if self.counters[<int> ROWS] + self.document.n_unseen > self.row_room:
            with gil:
                self.table.reserve(self.document.n_unseen, growth)
                self.bind()
            cts_find_rows(simd_level(), self.term_table, self.document)
        if lists.spans:
            needed = cts_entries_needed(lists, self.document, labels, n_labels)
            if (lists.counters[<int> CTS_USED] + needed > self.entry_room
                    or lists.counters[<int> CTS_HELD] + needed > lists.counters[<int> CTS_MOST]):
                with gil:
                    self.table.reserve_entries(needed, growth)
                    self.bind()
                cts_find_rows(simd_level(), self.term_table, self.document)
        self.counters[<int> ROWS] = cts_add_rows(
            self.term_table, self.document, self.counters[<int> ROWS], self.row_room)
        if lists.spans:
            cts_list_labels(lists, self.document, labels, n_labels)
        return 0

    cdef void add_to_profiles(
        self, const int32_t *labels, int64_t n_labels, double weight
    ) noexcept nogil:
        """Add the current document to its classes, and make the next one weigh more."""
        cdef double unit = self.state[UNIT]
        cdef int64_t j
        for j in range(n_labels):
            # The first label's pass over the terms also adds to their document frequencies.
            self.classes.norms[labels[j]] += cts_add_to_profile(
                simd_level(), self.term_table, self.document, labels[j], weight * unit,
                unit if j == 0 else 0)
            self.classes.masses[labels[j]] += weight * unit
            self.classes.sizes[labels[j]] += 1
        if n_labels == 0:
            cts_add_to_frequencies(self.term_table, self.document, unit)
        self.state[TOTAL] += unit
        self.state[UNIT] *= self.growth

    cdef bint is_correction(self, const Outcome *outcome) noexcept nogil:
        """Take a fitted row's outcome, and return whether rows are being chosen for being wrong."""
        cdef double *state = self.state
        cdef double usual, evidence
        if outcome.weight and state[NEW_ANSWERS] >= ENOUGH_NEW:
            usual = min(0.02 + 0.96 * outcome.uncertainty, CORRECTION_ERROR)
            evidence = state[CUSUM_CORRECTIONS]
            evidence += log_likelihood_ratio(usual, CORRECTION_ERROR, outcome.is_wrong)
            state[CUSUM_CORRECTIONS] = min(max(evidence, 0), MAX_CORRECTION_EVIDENCE)
        if state[CUSUM_CORRECTIONS] <= CORRECTION_ALARM:
            state[CORRECTIONS] = max(state[CORRECTIONS] - MAX_CORRECTION_SHARE, 0)
            return False
        state[CORRECTIONS] += 1
        return state[CORRECTIONS] <= MAX_CORRECTION_SHARE * state[NEW_ANSWERS]

    cdef bint detect_change(self, const Outcome *outcome) noexcept nogil:
        """Return whether predictions have become worse than stated, as calibration.py does."""
        cdef double *state = self.state
        cdef double high = 0.02 + 0.96 * outcome.uncertainty
        cdef double low = 0.0001 + 0.96 * outcome.uncertainty
        cdef bint is_worse = cusum(state + CUSUM_WORSE, high, 0.25 + 0.75 * high, outcome.is_wrong)
        cdef bint is_better = cusum(state + CUSUM_BETTER, low, 0.25 * low, outcome.is_wrong)
        cdef int knot
        if is_worse or is_better:
            state[BLEND_AGE] = 0
            for knot in range(N_KNOTS):
                state[CALIBRATION_COUNTS + knot] = 0
        return is_worse


cdef inline double log_likelihood_ratio(double usual, double other, bint is_wrong) noexcept nogil:
    return log(other / usual if is_wrong else (1 - other) / (1 - usual))


cdef bint cusum(double *total, double usual, double other, bint is_wrong) noexcept nogil:
    cdef double evidence = total[0] + log_likelihood_ratio(usual, other, is_wrong)
    total[0] = evidence if 0 <= evidence <= ALARM else 0
    return evidence > ALARM

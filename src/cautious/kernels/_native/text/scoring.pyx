"""A document in hand, and what a text model's table makes of it."""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, memset

from ..csrc cimport *
from ..signals cimport poll
from ..simd cimport simd_level
from ..stream.loop cimport CLASSES, ROWS

import numpy as np

from ... import _tables
from ..._structures import Encoded, Records
from ..._reference.text import examples as twin


cdef int at(str name) except -1:
    """A number's place in the table's state, in doubles."""
    return _tables.STATE.fields[name][1] // sizeof(double)


cdef int UNIT = at("unit"), TOTAL = at("total"), SHIFTS = at("calibration_shifts")
cdef int BLEND_WEIGHTS = at("blend_weights"), CURVATURE = at("blend_curvature")
cdef double OF_WORDS = twin.OF_WORDS, OF_NEAREST = twin.OF_NEAREST
cdef uint64_t SALT = _tables.SALT


cdef class Scorer:
    def __init__(self, table, tokenizer):
        self.table, self.reader = table, TermReader(tokenizer)
        self.for_findings, self.for_steps = Buffer(), Buffer()
        self.for_records, self.for_vectors = Buffer(), Buffer()
        self.reading, self.prediction = &self.reader.own.reading, &self.found.prediction
        self.lexicon, self.classes = &self.model.lexicon, &self.model.classes

    cdef int open(self, object source) except -1:
        if self.table.examples is not None:
            if type(source) is not Encoded or source.codes.shape[1] != len(self.table.examples.mean):
                raise ValueError("the documents lack the vectors that the model needs")
            source, self.codes, self.snippets = source
        self.has_records = type(source) is Records
        if self.has_records:
            source, (self.indptr, self.keys, self.counts) = source
        self.reader.open(source)
        return self.bind()

    cdef int bind(self) except -1:
        """Point at the table's arrays. This follows any call that may replace them."""
        table = self.table
        if self.bound is None or table.slots is not self.bound[0] or table.lists is not self.bound[1]:
            self.rebind()
        self.classes.n = self.counters[<int> CLASSES]
        return 0

    cdef int rebind(self) except -1:
        table, self.bound = self.table, None
        index = table.slots  # read once: another thread that only reads may be building it too
        bound = (
            table.free_slots() if index is None else index, table.lists, table.cells,
            table.keys, table.sizes, table.masses, table.norms, table.counters,
            table.declared.view(np.uint8), table.state.reshape(1).view(np.float64),
            table.examples)
        cdef int32_t[:, ::1] slots = bound[0], spans
        cdef float[:, :, ::1] cells = bound[2]
        cdef int32_t[::1] keys = bound[3], listed
        cdef double[::1] sizes = bound[4], masses = bound[5], norms = bound[6], state = bound[9]
        cdef int64_t[::1] counters = bound[7], usage
        cdef uint8_t[::1] declared = bound[8]
        cdef float[:, ::1] values
        cdef int64_t width = sizes.shape[0]
        cdef cts_lists lists = cts_lists(NULL, NULL, NULL, NULL)
        if bound[1] is not None:
            spans, listed, values, usage = bound[1]
            lists = cts_lists(<cts_span *> &spans[0, 0], &listed[0], &values[0, 0], &usage[0])
            self.entry_room = listed.shape[0]
        cdef cts_lexicon lexicon = cts_lexicon(
            &cells[0, 0, 0], &keys[0], <cts_slot *> &slots[0, 0], lists, width, cells.shape[2],
            SALT, 65 - int(len(bound[0])).bit_length())
        self.state, self.counters = &state[0], &counters[0]
        self.room, self.learned = cells.shape[0], table.sketches
        self.model = cts_text_model(
            lexicon, cts_classes(0, &sizes[0], &masses[0], &norms[0]), &declared[0],
            &state[BLEND_WEIGHTS], &state[SHIFTS], &state[UNIT], &state[TOTAL], &self.learned[0],
            self.learned.shape[0])
        self.curvature = &state[CURVATURE]
        check(cts_lay_out_findings(&self.for_findings.own, width, &self.found))
        self.gradients = <float *> self.for_steps.reserve(width * (sizeof(float) + sizeof(int32_t)))
        self.moved = <int32_t *> (self.gradients + width)
        if bound[10] is not None:
            self.bind_examples(bound[10])
        if index is None:
            with nogil:
                cts_index_rows(self.lexicon, self.counters[<int> ROWS])
            table.slots = bound[0]
        self.bound = bound
        return 0

    cdef int bind_examples(self, examples) except -1:
        cdef int8_t[:, ::1] codes = examples.codes
        cdef float[::1] scales = examples.scales, mean = examples.mean, reaches = examples.reaches
        cdef int32_t[:, ::1] labels = examples.labels
        cdef uint8_t[:, ::1] snippets = examples.snippets
        cdef float[:, ::1] linear = examples.linear, centres = examples.centres
        cdef double[::1] state = examples.state.reshape(1).view(np.float64)
        cdef int64_t width = self.lexicon.width, length = mean.shape[0]
        self.nearest = <double *> self.for_vectors.reserve(24 * width + 8 * length)
        self.examples = cts_examples(
            &codes[0, 0], &scales[0], &labels[0, 0], &snippets[0, 0], &linear[0, 0], &centres[0, 0],
            &reaches[0], &mean[0], <cts_example_state *> &state[0], length,
            <float *> (self.nearest + 3 * width), self.nearest + width)
        self.model.weights = self.examples.state.weights
        self.curvature = self.examples.state.curvature
        self.prediction.n_views = CTS_VIEWS
        return 0

    cdef void view_vector(self, const double *odds) noexcept nogil:
        if self.examples.state:
            self.work += 1 << 18
            self.prediction.has_meaning = cts_view_vector(
                simd_level(), &self.examples, self.classes, &self.codes[self.in_batch, 0], odds,
                self.prediction.views, self.nearest)

    cdef void learn_vector(self, const int32_t *labels, int64_t n, const double *odds) noexcept nogil:
        if self.examples.state:
            self.work += self.classes.n * self.examples.length
            cts_learn_vector(
                simd_level(), &self.examples, self.classes, &self.codes[self.in_batch, 0],
                &self.snippets[self.in_batch, 0], labels, n, odds)

    cdef int read(self, int64_t i) except -1 nogil:
        cdef int64_t cells = (self.reading.terms.n + 32) * self.lexicon.width
        poll(&self.work, self.reader.cost + cells // 4 + 500)
        self.reader.read(i)
        self.in_batch, self.n_left = i, self.reader.n_documents - i - 1
        self.reading.n_of_text = 0
        if self.has_records:
            return self.add_own_terms(i)
        cts_add_fingerprint(simd_level(), &self.reading.terms)
        return 0

    cdef int add_own_terms(self, int64_t i) except -1 nogil:
        """A record's own terms follow its text's, without any whose key has come already."""
        cdef cts_terms *terms = &self.reading.terms
        cdef int64_t j, n = terms.n, first = self.indptr[i], total = n + self.indptr[i + 1] - first
        cdef int shift = 60
        while <int64_t> 1 << (64 - shift) < 8 * total:
            shift -= 1
        cdef uint64_t place, size = <uint64_t> 1 << (64 - shift)
        cdef int32_t *slots = <int32_t *> self.for_records.reserve(4 * (size + 2 * n))
        memcpy(slots + size, terms.keys, 4 * n)
        memcpy(slots + size + n, terms.counts, 4 * n)
        check(cts_lay_out(&self.reader.own, total + 1 + CTS_BLOCK))
        memcpy(terms.keys, slots + size, 4 * n)
        memcpy(terms.counts, slots + size + n, 4 * n)
        memset(slots, 0, 4 * size)
        self.reading.n_of_text, terms.n = n, 0
        for j in range(total):
            if j >= n:
                terms.keys[terms.n] = self.keys[first + j - n]
                terms.counts[terms.n] = <float> self.counts[first + j - n]
            place = <uint32_t> terms.keys[terms.n] * SALT >> shift
            while slots[place] and terms.keys[slots[place] - 1] != terms.keys[terms.n]:
                place = (place + 1) & (size - 1)
            if not slots[place]:
                terms.n += 1
                slots[place] = <int32_t> terms.n
        terms.n *= terms.n > 0 and terms.counts[0] > 0  # a fingerprint alone is no document
        memset(terms.keys + terms.n, 0, 4 * CTS_BLOCK)
        memset(terms.counts + terms.n, 0, 4 * CTS_BLOCK)
        return 0

    cdef void predict(self, bint is_judged) noexcept nogil:
        cts_sum_terms(simd_level(), &self.model, self.reading, &self.found)
        self.blend()
        if not is_judged:
            return
        cts_recognise(simd_level(), &self.model, &self.reader.own, &self.found)
        if self.prediction.has_meaning and self.prediction.best >= 0:
            self.found.familiarity = OF_WORDS * self.found.familiarity + OF_NEAREST * (
                self.nearest[self.prediction.best] - 1) / self.examples.state.spread
        cdef int64_t last = self.reading.terms.n - 1  # the fingerprint
        self.key = self.reading.terms.keys[last] & 0x7FFFFF if last >= 0 else 0

    cdef void describe(self, float *guess, double uncertainty) noexcept nogil:
        """Write a record of GUESS."""
        guess[0], guess[1], guess[2] = uncertainty, self.found.familiarity, self.found.is_repeat
        guess[3], guess[4], guess[5] = self.prediction.best, False, <int> self.found.lacks
        guess[6], guess[7] = 2 * self.key + self.found.is_repeat, False

    cdef void blend(self) noexcept nogil:
        """From the sums, set the prediction, its uncertainty and what it lacks."""

    cdef void spread(self, double *probabilities) noexcept nogil:
        """Write each class's probability."""

    def score(self, source, double[:, ::1] probabilities=None, guesses=None):
        self.open(source)
        found = np.empty(self.reader.n_documents, np.int32)
        cdef int32_t[::1] best = found
        cdef float[:, ::1] records = None if guesses is None else guesses[:, None].view(np.float32)
        cdef int64_t i
        with nogil:
            for i in range(self.reader.n_documents):
                self.read(i)
                self.predict(records is not None)
                best[i] = self.prediction.best
                if probabilities is not None:
                    self.spread(&probabilities[i, 0])
                if records is not None:
                    self.describe(&records[i, 0], self.found.uncertainty)
        return found

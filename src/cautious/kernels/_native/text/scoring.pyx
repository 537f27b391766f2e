"""Scoring one document at a time: its prediction, its OOD score, and whether it is a repeat."""

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, memset

from ..csrc cimport *
from ..signals cimport poll
from ..simd cimport simd_level
from ..stream.loop cimport CLASSES, ROWS
from .tokens cimport Output

import numpy as np

from ... import _tables
from ..._reference.text import scoring as reference
from ..._structures import Contributions, Encoded, Records


cdef int state_index(str name) except -1:
    """Return where a field of `STATE` starts, if the record is read as an array of doubles."""
    return _tables.STATE.fields[name][1] // sizeof(double)


cdef int UNIT = state_index("unit")
cdef int TOTAL = state_index("total")
cdef int ACCEPTS_SUBWORDS = state_index("accepts_subwords")
cdef int IGNORES_LEAD = state_index("ignores_lead")
cdef int CALIBRATION_SHIFTS = state_index("calibration_shifts")
cdef int BLEND_WEIGHTS = state_index("blend_weights")
cdef int BLEND_CURVATURE = state_index("blend_curvature")

cdef double OOD_WORDS_WEIGHT = reference.OOD_WORDS_WEIGHT
cdef double OOD_NEAREST_WEIGHT = reference.OOD_NEAREST_WEIGHT
cdef uint64_t SALT = _tables.SALT


cdef class Scorer:
    """Scores documents with a table. `open` takes a batch, and `read` and `predict` one of it."""

    def __init__(self, table, tokenizer):
        self.table = table
        self.reader = TermReader(tokenizer)
        self.assessment_buffer = Buffer()
        self.gradient_buffer = Buffer()
        self.record_buffer = Buffer()
        self.embedding_buffer = Buffer()
        self.document = &self.reader.c_reader.document
        self.prediction = &self.assessment.prediction
        self.term_table = &self.model.table
        self.classes = &self.model.classes

    def score(self, source, double[:, ::1] probabilities=None, predictions=None):
        self.open(source)
        result = np.empty(self.reader.n_documents, np.int32)
        cdef int32_t[::1] best = result
        cdef float[:, ::1] records = None
        if predictions is not None:
            records = predictions[:, None].view(np.float32)
        cdef int64_t i
        with nogil:
            for i in range(self.reader.n_documents):
                self.read(i)
                self.predict(records is not None)
                best[i] = self.prediction.best
                if probabilities is not None:
                    self.write_probabilities(&probabilities[i, 0])
                if records is not None:
                    self.write_prediction(
                        <PredictionRecord *> &records[i, 0], self.assessment.uncertainty)
        return result

    def contributions(self, source, const int32_t[:, ::1] chosen not None):
        self.open(source)
        cdef int64_t n = self.reader.n_documents
        cdef int32_t n_views = self.prediction.n_views
        by_document = (
            np.empty((n, 2), np.int32), np.empty((n, 2)), np.empty((n, 2, n_views)), np.empty(n),
            np.empty(n, np.bool_))
        cdef int32_t[:, ::1] classes = by_document[0]
        cdef double[:, ::1] scores = by_document[1]
        cdef double[:, :, ::1] views = by_document[2]
        cdef double[::1] probabilities = by_document[3]
        cdef uint8_t[::1] has_embedding = by_document[4].view(np.uint8)
        cdef int64_t[::1] n_terms = np.empty(n, np.int64)
        cdef double[::1] all_probabilities = np.empty(self.term_table.width)
        cdef Output keys = Output(), products = Output()
        cdef int64_t i
        cdef int j
        with nogil:
            for i in range(n):
                self.read(i)
                cts_sum_terms(simd_level(), &self.model, self.document, &self.assessment)
                self.set_scores()
                classes[i, 0] = self.prediction.best if chosen[i, 0] < 0 else chosen[i, 0]
                classes[i, 1] = self.best_rival(classes[i, 0]) if chosen[i, 1] < 0 else chosen[i, 1]
                for j in range(2):
                    scores[i, j] = self.prediction.scores[classes[i, j]]
                    memcpy(&views[i, j, 0], &self.prediction.views[classes[i, j]], 8 * n_views)
                self.write_probabilities(&all_probabilities[0])
                probabilities[i] = all_probabilities[classes[i, 0]]
                has_embedding[i] = self.prediction.has_embedding != 0
                n_terms[i] = self.document.terms.n
                keys.append(self.document.terms.keys, 4 * n_terms[i])
                self.write_products(&classes[i, 0], <float *> products.extend(16 * n_terms[i]))
        return Contributions(
            *by_document, np.arange(n).repeat(n_terms), keys.to_array(np.int32),
            products.to_array(np.float32).reshape(-1, 2, 2))

    cdef int open(self, object source) except -1:
        """Start on a batch."""
        examples = self.table.examples
        if examples is not None:
            if type(source) is not Encoded or source.codes.shape[1] != len(examples.mean):
                raise ValueError("the documents lack the vectors that the model needs")
            source, self.codes, self.snippets = source
        self.has_records = type(source) is Records
        if self.has_records:
            source, column_terms = source
            self.indptr, self.keys, self.counts = column_terms
        self.reader.open(source)
        return self.bind()

    cdef int bind(self) except -1:
        """Point at the table's arrays. This follows any call that may replace them."""
        table = self.table
        if (self.bound_arrays is None or table.slots is not self.bound_slots
                or table.lists is not self.bound_lists):
            self.rebind()
        self.classes.n = self.counters[<int> CLASSES]
        return 0

    cdef int rebind(self) except -1:
        table = self.table
        self.bound_arrays = None
        built_slots = table.slots  # read once: a thread that only scores may be building it too
        self.bound_slots = table.free_slots() if built_slots is None else built_slots
        self.bound_lists = table.lists
        examples = table.examples

        cdef int32_t[:, ::1] slots = self.bound_slots
        cdef float[:, :, ::1] cells = table.cells
        cdef int32_t[::1] keys = table.keys
        cdef double[::1] sizes = table.sizes
        cdef double[::1] masses = table.masses
        cdef double[::1] norms = table.norms
        cdef int64_t[::1] counters = table.counters
        cdef uint8_t[::1] declared = table.declared.view(np.uint8)
        cdef double[::1] state = table.state.reshape(1).view(np.float64)
        cdef int64_t width = sizes.shape[0]
        self.state = &state[0]
        self.curvature = &state[BLEND_CURVATURE]
        self.counters = &counters[0]
        self.sketches = table.sketches
        self.row_room = cells.shape[0]

        cdef cts_lists lists = cts_lists(NULL, NULL, NULL, NULL)
        if self.bound_lists is not None:
            lists = borrow_lists(self.bound_lists)
            self.entry_room = len(self.bound_lists.classes)
        self.model = cts_text_model(
            table=cts_term_table(
                cells=&cells[0, 0, 0],
                keys=&keys[0],
                slots=<cts_slot *> &slots[0, 0],
                lists=lists,
                width=width,
                stride=cells.shape[2],
                salt=SALT,
                shift=65 - int(len(self.bound_slots)).bit_length()),
            classes=cts_classes(0, &sizes[0], &masses[0], &norms[0]),
            declared=&declared[0],
            weights=&state[BLEND_WEIGHTS],
            shifts=&state[CALIBRATION_SHIFTS],
            unit=&state[UNIT],
            accepts_subwords=&state[ACCEPTS_SUBWORDS],
            ignores_lead=&state[IGNORES_LEAD],
            total=&state[TOTAL],
            sketches=&self.sketches[0],
            n_sketches=self.sketches.shape[0])

        check(cts_lay_out_assessment(&self.assessment_buffer.c_buffer, width, &self.assessment))
        self.gradients = <float *> self.gradient_buffer.reserve(
            width * (sizeof(float) + sizeof(int32_t)))
        self.moved = <int32_t *> (self.gradients + width)
        if examples is not None:
            self.bind_examples(examples)
        if built_slots is None:
            with nogil:
                cts_index_rows(self.term_table, self.counters[<int> ROWS])
            table.slots = self.bound_slots
        self.bound_arrays = (
            cells.base, keys.base, sizes.base, masses.base, norms.base, counters.base,
            declared.base, state.base, examples)
        return 0

    cdef int bind_examples(self, examples) except -1:
        cdef int8_t[:, ::1] codes = examples.codes
        cdef float[::1] scales = examples.scales
        cdef int32_t[:, ::1] labels = examples.labels
        cdef uint8_t[:, ::1] snippets = examples.snippets
        cdef float[:, ::1] linear = examples.linear
        cdef float[:, ::1] centres = examples.centres
        cdef float[::1] inverse_lengths = examples.reaches
        cdef float[::1] mean = examples.mean
        cdef double[::1] state = examples.state.reshape(1).view(np.float64)
        cdef int64_t width = self.term_table.width
        cdef int64_t length = mean.shape[0]
        # One buffer holds `nearest`, then twice as many doubles of scratch, and then two vectors.
        self.nearest = <double *> self.embedding_buffer.reserve(
            3 * width * sizeof(double) + 2 * length * sizeof(float))
        self.examples = cts_examples(
            codes=&codes[0, 0],
            scales=&scales[0],
            labels=&labels[0, 0],
            snippets=&snippets[0, 0],
            linear=&linear[0, 0],
            centres=&centres[0, 0],
            inverse_lengths=&inverse_lengths[0],
            mean=&mean[0],
            state=<cts_example_state *> &state[0],
            length=length,
            vector=<float *> (self.nearest + 3 * width),
            scratch=self.nearest + width)
        self.model.weights = self.examples.state.weights
        self.curvature = self.examples.state.curvature
        self.prediction.n_views = CTS_VIEWS
        return 0

    cdef int read(self, int64_t i) except -1 nogil:
        """Make document i the current one, and find its terms."""
        cdef int64_t last_cells = (self.document.terms.n + 32) * self.term_table.width
        poll(&self.work, self.reader.cost + last_cells // 4 + 500)
        self.reader.read(i)
        self.position = i
        self.n_left = self.reader.n_documents - i - 1
        self.document.n_text_terms = 0
        if self.has_records:
            return self.add_column_terms(i)
        cts_add_fingerprint(simd_level(), &self.document.terms)
        return 0

    cdef int add_column_terms(self, int64_t i) except -1 nogil:
        """Add a record's other terms after its text's, without any key that has come already."""
        cdef cts_terms *terms = &self.document.terms
        cdef int64_t n_text = terms.n
        cdef int64_t first = self.indptr[i]
        cdef int64_t total = n_text + self.indptr[i + 1] - first

        # A hash table, at most an eighth full, of each key's position plus one.
        cdef int shift = 60
        while <int64_t> 1 << (64 - shift) < 8 * total:
            shift -= 1
        cdef uint64_t n_slots = <uint64_t> 1 << (64 - shift)
        cdef int32_t *slots = <int32_t *> self.record_buffer.reserve(4 * (n_slots + 2 * n_text))
        memset(slots, 0, 4 * n_slots)

        # Making room loses the text's terms, so they wait behind the hash table.
        cdef int32_t *saved = slots + n_slots
        memcpy(saved, terms.keys, 4 * n_text)
        memcpy(saved + n_text, terms.counts, 4 * n_text)
        check(cts_lay_out(&self.reader.c_reader, total + 1 + CTS_BLOCK))
        memcpy(terms.keys, saved, 4 * n_text)
        memcpy(terms.counts, saved + n_text, 4 * n_text)
        self.document.n_text_terms = n_text

        cdef int64_t j
        cdef uint64_t place
        terms.n = 0
        for j in range(total):
            if j >= n_text:
                terms.keys[terms.n] = self.keys[first + j - n_text]
                terms.counts[terms.n] = <float> self.counts[first + j - n_text]
            place = <uint32_t> terms.keys[terms.n] * SALT >> shift
            while slots[place] and terms.keys[slots[place] - 1] != terms.keys[terms.n]:
                place = (place + 1) & (n_slots - 1)
            if not slots[place]:
                terms.n += 1
                slots[place] = <int32_t> terms.n
        if terms.n and not terms.counts[0] > 0:  # a fingerprint alone is no document
            terms.n = 0
        memset(terms.keys + terms.n, 0, 4 * CTS_BLOCK)
        memset(terms.counts + terms.n, 0, 4 * CTS_BLOCK)
        return 0

    cdef void predict(self, bint assesses) noexcept nogil:
        """Score the current document. Only if it `assesses` can a record of it be written."""
        cts_sum_terms(simd_level(), &self.model, self.document, &self.assessment)
        self.blend()
        if not assesses:
            return
        cts_assess_novelty(simd_level(), &self.model, &self.reader.c_reader, &self.assessment)
        cdef double similarity
        if self.prediction.has_embedding and self.prediction.best >= 0:
            similarity = OOD_NEAREST_WEIGHT * (self.nearest[self.prediction.best] - 1)
            self.assessment.ood_score = (
                OOD_WORDS_WEIGHT * self.assessment.ood_score
                + similarity / self.examples.state.variance)
        cdef int64_t last = self.document.terms.n - 1
        self.fingerprint = self.document.terms.keys[last] & 0x7FFFFF if last >= 0 else 0

    cdef int32_t best_rival(self, int32_t chosen) noexcept nogil:
        """Return the other class with the highest score, or the chosen one if none is learned."""
        cdef double highest = -INFINITY
        cdef int32_t k, rival = chosen
        for k in range(self.classes.n):
            if k != chosen and self.prediction.scores[k] > highest:
                highest = self.prediction.scores[k]
                rival = k
        return rival

    cdef void write_products(self, const int32_t *pair, float *products) noexcept nogil:
        """Write what each term adds to the sums of two classes, shaped (terms, planes, 2)."""
        cdef const float *cell
        cdef float weight
        cdef int64_t i
        cdef int plane, j
        for i in range(self.document.terms.n):
            for plane in range(2):
                weight = self.document.tfidf2[i] if plane else self.document.tfidf[i]
                for j in range(2):
                    cell = cts_cell(self.term_table, self.document.rows[i], plane, pair[j])
                    products[4 * i + 2 * plane + j] = weight * cell[0] if cell else 0

    cdef void embedding_views(self, const double *tag_priors) noexcept nogil:
        if self.examples.state:
            self.work += 1 << 18
            self.prediction.has_embedding = cts_embedding_views(
                simd_level(), &self.examples, self.classes, &self.codes[self.position, 0],
                tag_priors, self.prediction.views, self.nearest)

    cdef void learn_embedding(
        self, const int32_t *labels, int64_t n_labels, const double *tag_priors
    ) noexcept nogil:
        if self.examples.state:
            self.work += self.classes.n * self.examples.length
            cts_learn_embedding(
                simd_level(), &self.examples, self.classes, &self.codes[self.position, 0],
                &self.snippets[self.position, 0], labels, n_labels, tag_priors)

    cdef void write_prediction(self, PredictionRecord *record, double uncertainty) noexcept nogil:
        record.uncertainty = uncertainty
        record.ood_score = self.assessment.ood_score
        record.is_repeat = self.assessment.is_repeat
        record.predicted = self.prediction.best
        record.is_answered = False
        record.forced_reason = <int> self.assessment.forced_reason
        record.key = self.fingerprint << 1 | <int> self.assessment.is_repeat
        record.is_decision = False

    cdef void blend(self) noexcept nogil:
        """From the sums, set the prediction, its uncertainty and any forced reason."""

    cdef void set_scores(self) noexcept nogil:
        """Do as much of that as sets the prediction, and leave its scores intact."""
        self.blend()

    cdef void write_probabilities(self, double *probabilities) noexcept nogil:
        """Write each class's probability."""


cdef cts_lists borrow_lists(lists) except *:
    """Return pointers into a `Lists`, which the caller keeps alive."""
    cdef int32_t[:, ::1] spans = lists.spans
    cdef int32_t[::1] classes = lists.classes
    cdef float[:, ::1] values = lists.values
    cdef int64_t[::1] counters = lists.counters
    return cts_lists(<cts_span *> &spans[0, 0], &classes[0], &values[0, 0], &counters[0])

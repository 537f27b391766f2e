"""Cython that runs models without the GIL. Build it: python setup.py build_ext --inplace"""

from libc.stdint cimport int32_t, int64_t

from cautious_api cimport *

import numpy as np


cdef int check(cautious_status status) except -1 nogil:
    if status != CAUTIOUS_OK:
        with gil:
            raise ValueError(cautious_status_message(status).decode())
    return 0


cdef class Model:
    cdef cautious_maxi *model

    def __cinit__(self, names):
        cdef int32_t label
        check(cautious_maxi_create(CAUTIOUS_ONLINE, 1e-3, cautious_detect_simd(), &self.model))
        for name in names:
            check(cautious_maxi_add_class(self.model, name.encode(), False, &label))

    def __dealloc__(self):
        cautious_maxi_free(self.model)

    def run(
        self, const int64_t[::1] indptr, const int64_t[::1] columns, const double[::1] counts,
        const int32_t[::1] labels=None,
    ):
        """Predict each row of a sorted CSR matrix, and then learn its label if there are labels."""
        cdef int32_t[::1] predicted = np.empty(len(indptr) - 1, np.int32)
        cdef cautious_document document
        cdef cautious_decision decision
        cdef Py_ssize_t i
        with nogil:
            for i in range(predicted.shape[0]):
                document.n_words = indptr[i + 1] - indptr[i]
                document.indices = &columns[0] + indptr[i]
                document.values = &counts[0] + indptr[i]
                check(cautious_maxi_decide(self.model, &document, &decision))
                predicted[i] = decision.label
                if labels is not None and decision.ask:
                    check(cautious_maxi_learn(self.model, &document, &labels[i], 1))
        return predicted.base


cdef class TextModel:
    cdef cautious_text *model

    def __cinit__(self, bytes saved not None):
        check(cautious_text_load(<char *> saved, len(saved), cautious_detect_simd(), &self.model))

    def __dealloc__(self):
        cautious_text_free(self.model)

    def classify(self, bytes texts not None, const int64_t[::1] offsets):
        """Each text's place in `classes_`, or -1 to abstain. The texts are UTF-8, end to end."""
        cdef int32_t[::1] labels = np.empty(len(offsets) - 1, np.int32)
        cdef const char *start = texts
        cdef cautious_text_decision decision
        cdef Py_ssize_t i
        with nogil:
            for i in range(labels.shape[0]):
                check(cautious_text_score(
                    self.model, start + offsets[i], offsets[i + 1] - offsets[i], &decision, NULL))
                labels[i] = -1 if decision.abstain else decision.label
        return labels.base

"""A saved MaxI model through ctypes, which needs no compiler. cffi takes the same library."""

import ctypes
from ctypes import byref, c_char_p, c_double, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path

import cautious

library = ctypes.CDLL(cautious.get_library())
library.cautious_status_message.restype = library.cautious_maxi_class_name.restype = c_char_p
library.cautious_maxi_free.restype = None


class Document(ctypes.Structure):
    _fields_ = ("n_words", c_int64), ("indices", c_void_p), ("values", c_void_p)


class Decision(ctypes.Structure):
    _fields_ = ("label", c_int32), ("abstain", c_int32), ("ask", c_int32), ("uncertainty", c_double)


def check(status: int) -> None:
    if status:
        raise ValueError(library.cautious_status_message(status).decode())


def predict(path: str, documents: list[dict[int, float]]) -> list[str]:
    """Return the name of each document's class. A document maps its columns to their counts."""
    data = Path(path).read_bytes()
    simd = library.cautious_detect_simd()
    model = c_void_p()
    check(library.cautious_maxi_load(data, c_size_t(len(data)), simd, byref(model)))
    try:
        names = []
        decision = Decision()
        for counts in documents:
            indices = (c_int64 * len(counts))(*sorted(counts))
            values = (c_double * len(counts))(*(counts[index] for index in indices))
            document = Document(len(counts), ctypes.addressof(indices), ctypes.addressof(values))
            check(library.cautious_maxi_score(model, byref(document), byref(decision), None))
            names.append(library.cautious_maxi_class_name(model, decision.label).decode())
        return names
    finally:
        library.cautious_maxi_free(model)

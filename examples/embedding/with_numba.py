"""Two kernels inside a numba function: draw a label for each row, and keep the surest k."""

import ctypes
from ctypes import c_int, c_int32, c_int64, c_void_p

import numba
import numpy as np

import cautious

library = ctypes.CDLL(cautious.get_library())
sample = library.cautious_sample_categorical
commit = library.cautious_commit_top_k
sample.argtypes = c_void_p, c_void_p, c_int64, c_int32, c_void_p
commit.argtypes = c_void_p, c_void_p, c_int64, c_int64
sample.restype = commit.restype = c_int


@numba.njit("int32[::1](float64[:, ::1], float64[::1], int64)", nogil=True)
def draw_and_commit(probabilities: np.ndarray, uniforms: np.ndarray, k: int) -> np.ndarray:
    n, n_classes = probabilities.shape
    labels = np.empty(n, np.int32)
    confidence = np.empty(n)
    if len(uniforms) != n:
        raise ValueError("there must be a uniform for each row")
    if sample(probabilities.ctypes, uniforms.ctypes, n, n_classes, labels.ctypes):
        raise ValueError("a row has no positive probability")
    for i in range(n):
        confidence[i] = probabilities[i, labels[i]]
    if commit(labels.ctypes, confidence.ctypes, n, k):
        raise ValueError("k is negative, or memory ran out")
    return labels

"""Uniform draws and categorical sampling."""

import numpy as np

from .._structures import Floats, Int32s


def uniforms(seed: int, start: int, n: int) -> Floats:
    """Return draws `start` to `start + n - 1` of SplitMix64, each from 0 up to 1.

    Any draw can be had without those before it. The generator is by Steele, Lea and Flood (2014),
    and is the same as in csrc/core/sampling.h.
    """
    u64 = np.uint64
    z = u64(seed) + (np.arange(1, n + 1, dtype=u64) + u64(start)) * u64(0x9E3779B97F4A7C15)
    z = (z ^ z >> u64(30)) * u64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> u64(27)) * u64(0x94D049BB133111EB)
    return ((z ^ z >> u64(31)) >> u64(11)) * 2.0**-53


def sample_categorical(probabilities: Floats, uniforms: Floats) -> Int32s:
    """Return the first class of each row whose running sum exceeds the row's uniform.

    A bad row gets -1: one that is all zero, has a negative entry, or has no finite sum.
    """
    n_classes = probabilities.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):
        sums = probabilities.cumsum(axis=1)
    labels = (sums <= uniforms[:, None]).sum(axis=1, dtype=np.int32)
    all_valid = probabilities.min(initial=0) >= 0 and sums[:, -1].max(initial=0) < np.inf
    if not all_valid:
        labels[(probabilities < 0).any(axis=1) | ~np.isfinite(sums[:, -1])] = -1
    falls_short = labels == n_classes
    if falls_short.any():
        possible_classes = np.where(probabilities[falls_short] > 0, np.arange(n_classes), -1)
        labels[falls_short] = possible_classes.max(axis=1)
    return labels

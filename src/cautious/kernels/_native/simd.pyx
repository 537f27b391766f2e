"""The instruction set that the kernels are told to use."""

from .csrc cimport CAUTIOUS_SIMD_OFF, cts_can_run

NAMES = ("off", "avx2", "neon", "avx512")  # in the order of cautious_simd

cdef cautious_simd level = CAUTIOUS_SIMD_OFF


cdef cautious_simd simd_level() noexcept nogil:
    return level


def simd_choices():
    return [name for code, name in enumerate(NAMES) if cts_can_run(code)]


def use_simd(name):
    global level
    if name not in simd_choices():
        raise ValueError(f"this processor has no {name}")
    level = NAMES.index(name)


def simd_name():
    return NAMES[level]

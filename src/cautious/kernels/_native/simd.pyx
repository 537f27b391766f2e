"""The instruction set that the kernels are told to use."""

from .csrc cimport CAUTIOUS_SIMD_OFF, cautious_detect_simd

cdef cautious_simd level = CAUTIOUS_SIMD_OFF


cdef cautious_simd simd_level() noexcept nogil:
    return level


def use_simd(bint enabled):
    global level
    level = cautious_detect_simd() if enabled else CAUTIOUS_SIMD_OFF


def simd_name():
    return ("off", "avx2", "neon")[level]

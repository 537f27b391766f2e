from .csrc cimport cautious_simd


cdef cautious_simd simd_level() noexcept nogil

/* What the compiler can target. Whether the processor can run it is decided at run time. */
#ifndef CTS_SIMD_H
#define CTS_SIMD_H

#include "../cautious.h"

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "texts and saved models are read in little-endian order"
#endif

int cts_can_run(cautious_simd simd);

/* CTS_PICK chooses among functions written for each instruction set, and CTS_OR_AVX512 where only
 * that has its own. CTS_AT_EACH_WIDTH compiles one plain inline function for each, and CTS_WIDEST
 * chooses among those: the compiler uses NEON without being asked. GCC for Windows spills AVX
 * registers to a stack that it does not align for them, so it gets only the portable code. */
#if (defined(__x86_64__) || defined(_M_X64)) && !defined(_M_ARM64EC) && \
    !(defined(__GNUC__) && !defined(__clang__) && (defined(_WIN32) || defined(__CYGWIN__)))
#define CTS_X86_64 1
#define CTS_OR_AVX512(simd, function) \
    ((simd) == CAUTIOUS_SIMD_AVX512 ? function##_avx512 : function)
#define CTS_WIDEST(simd, function)                      \
    ((simd) == CAUTIOUS_SIMD_AVX512 ? function##_avx512 \
     : (simd) == CAUTIOUS_SIMD_AVX2 ? function##_avx2   \
                                    : function)
#define CTS_AT_EACH_WIDTH(function, parameters, call)             \
    CTS_AVX512 static void function##_avx512 parameters { call; } \
    CTS_AVX2 static void function##_avx2 parameters { call; }     \
    static void function parameters { call; }
#else
#define CTS_X86_64 0
#define CTS_OR_AVX512 CTS_WIDEST
#define CTS_WIDEST(simd, function) ((void)(simd), function)
#define CTS_AT_EACH_WIDTH(function, parameters, call) \
    static void function parameters { call; }
#endif

#if defined(__aarch64__)
#define CTS_ARM64 1
#define CTS_PICK(simd, function) ((simd) == CAUTIOUS_SIMD_NEON ? function##_neon : function)
#else
#define CTS_ARM64 0
#define CTS_PICK CTS_WIDEST
#endif

/* Before a short loop of constant length: GCC would unroll it, and then fail to see the lanes. */
#if defined(__GNUC__) && !defined(__clang__)
#define CTS_LANES _Pragma("GCC unroll 4")
#else
#define CTS_LANES
#endif

#if defined(__GNUC__) || defined(__clang__)
#define CTS_AVX2 __attribute__((target("avx2,fma,bmi,bmi2,popcnt")))
#define CTS_AVX512                                                            \
    __attribute__((                                                           \
        target("avx2,fma,bmi,bmi2,popcnt,avx512f,avx512dq,avx512cd,avx512bw," \
               "avx512vl,avx512vbmi,avx512vbmi2,avx512vpopcntdq")))
#define CTS_INLINE inline __attribute__((always_inline))
#define CTS_PREFETCH(address) __builtin_prefetch(address)
#define CTS_PREFETCH_FAR(address) __builtin_prefetch(address, 0, 2) /* to the second cache */
#else
#define CTS_AVX2
#define CTS_AVX512
#define CTS_INLINE inline
#define CTS_PREFETCH(address) (void)(address)
#define CTS_PREFETCH_FAR(address) (void)(address)
#endif

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
static inline int32_t cts_lowest_bit(uint64_t bits) {
    unsigned long index;
    _BitScanForward64(&index, bits);
    return (int32_t)index;
}
#else
#define cts_lowest_bit __builtin_ctzll
#endif

/* A mask of the first n lanes, of at most 16. */
static inline uint16_t cts_first_lanes(int64_t n) {
    return (uint16_t)((1u << (n < 16 ? n : 16)) - 1);
}

/* Fetch array[i], where i may be out of range. */
#define CTS_FETCH_AT(array, i) \
    CTS_PREFETCH((const void *)((uintptr_t)(array) + (uintptr_t)(i) * sizeof *(array)))

#endif

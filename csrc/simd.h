/* What the compiler can target. Whether the processor can run it is decided at run time. */
#ifndef CTS_SIMD_H
#define CTS_SIMD_H

#include "cautious.h"

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "texts and saved models are read in little-endian order"
#endif

/* CTS_PICK chooses among functions written for each instruction set. CTS_WIDEST chooses a plain one
 * that is also compiled for AVX2: the compiler uses NEON without being asked. */
#if (defined(__x86_64__) || defined(_M_X64)) && !defined(_M_ARM64EC)
#define CTS_X86_64 1
#define CTS_WIDEST(simd, function) ((simd) == CAUTIOUS_SIMD_AVX2 ? function##_avx2 : function)
#else
#define CTS_X86_64 0
#define CTS_WIDEST(simd, function) ((void)(simd), function)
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
#define CTS_AVX2 __attribute__((target("avx2,fma")))
#define CTS_INLINE inline __attribute__((always_inline))
#define CTS_PREFETCH(address) __builtin_prefetch(address)
#else
#define CTS_AVX2
#define CTS_INLINE inline
#define CTS_PREFETCH(address) (void)(address)
#endif

#endif

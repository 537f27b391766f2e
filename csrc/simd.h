/* What the compiler can target. Whether the processor can run it is decided at run time. */
#ifndef CTS_SIMD_H
#define CTS_SIMD_H

#if (defined(__x86_64__) || defined(_M_X64)) && !defined(_M_ARM64EC)
#define CTS_X86_64 1
#else
#define CTS_X86_64 0
#endif

#if defined(__GNUC__) || defined(__clang__)
#define CTS_AVX2 __attribute__((target("avx2,fma")))
#define CTS_PREFETCH(address) __builtin_prefetch(address)
#else
#define CTS_AVX2
#define CTS_PREFETCH(address) ((void)(address))
#endif

/* Rows of classes are padded to a multiple of this many doubles. */
#define CTS_LANES 4

#endif

#include "simd.h"

#if CTS_X86_64

#ifdef _MSC_VER
#include <intrin.h>

static void cpuid(unsigned leaf, unsigned out[4]) { __cpuidex((int *)out, (int)leaf, 0); }

static uint64_t saved_registers(void) { return _xgetbv(0); }
#else
#include <cpuid.h>

static void cpuid(unsigned leaf, unsigned out[4]) {
    __cpuid_count(leaf, 0, out[0], out[1], out[2], out[3]);
}

static uint64_t saved_registers(void) {
    uint32_t low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return (uint64_t)high << 32 | low;
}
#endif

cautious_simd cautious_detect_simd(void) {
    const unsigned fma_popcnt_osxsave_avx = 1u << 12 | 1u << 23 | 1u << 27 | 1u << 28;
    const unsigned bmi_avx2 = 1u << 3 | 1u << 5 | 1u << 8;
    const uint64_t xmm_ymm = 6;
    unsigned out[4];
    cpuid(0, out);
    if (out[0] < 7) return CAUTIOUS_SIMD_OFF;
    cpuid(1, out);
    if ((out[2] & fma_popcnt_osxsave_avx) != fma_popcnt_osxsave_avx) return CAUTIOUS_SIMD_OFF;
    /* The system must save the wide registers too, or using them faults. */
    if ((saved_registers() & xmm_ymm) != xmm_ymm) return CAUTIOUS_SIMD_OFF;
    cpuid(7, out);
    if ((out[1] & bmi_avx2) != bmi_avx2) return CAUTIOUS_SIMD_OFF;
    /* VBMI2 came with Ice Lake and Zen 4. Earlier processors slow their clock for 512 bits. */
    const unsigned bmi_f_dq_cd_bw_vl = 0xD0030108;
    const unsigned vbmi_vbmi2_popcnt = 0x4042;
    const uint64_t masks_zmm = 0xE0;
    const int is_wide = (out[1] & bmi_f_dq_cd_bw_vl) == bmi_f_dq_cd_bw_vl &&
                        (out[2] & vbmi_vbmi2_popcnt) == vbmi_vbmi2_popcnt &&
                        (saved_registers() & masks_zmm) == masks_zmm;
    return is_wide ? CAUTIOUS_SIMD_AVX512 : CAUTIOUS_SIMD_AVX2;
}

#else

cautious_simd cautious_detect_simd(void) {
    return CTS_ARM64 ? CAUTIOUS_SIMD_NEON : CAUTIOUS_SIMD_OFF; /* every aarch64 has it */
}

#endif

int cts_can_run(cautious_simd simd) {
    if (simd == CAUTIOUS_SIMD_OFF) return 1;
    const cautious_simd best = cautious_detect_simd();
    return simd == best || (simd == CAUTIOUS_SIMD_AVX2 && best == CAUTIOUS_SIMD_AVX512);
}

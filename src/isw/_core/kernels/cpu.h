/* The widest vector path that both the processor and the operating system support. */
#include "paths.h"

#if ISW_WIDE_PATHS
#include <cpuid.h>

static int widest_path(void) {
    const unsigned avx_features = bit_OSXSAVE | bit_AVX | bit_FMA;
    const unsigned avx512_features = bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL;
    const unsigned ymm_state = 0x06, zmm_state = 0xe6;
    unsigned a, b, c, d, saved_state;

    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & avx_features) != avx_features) return ISW_BASELINE;
    __asm__("xgetbv" : "=a"(saved_state), "=d"(d) : "c"(0));
    if ((saved_state & ymm_state) != ymm_state) return ISW_BASELINE;
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX2)) return ISW_BASELINE;
    if (ISW_EMULATE_AVX512) return ISW_AVX512;
    return (saved_state & zmm_state) == zmm_state && (b & avx512_features) == avx512_features ? ISW_AVX512 : ISW_AVX2;
}
#else
static int widest_path(void) { return ISW_BASELINE; }
#endif

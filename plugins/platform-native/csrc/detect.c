/* Built without target flags, so that any CPU of the architecture can be asked which kernels it runs. */
#include <stdbool.h>

#include "export.h"

#if defined(__x86_64__)
EXPORT bool runs_avx2(void) {
    /* Every CPU with these two has F16C, which older compilers cannot ask about. */
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

EXPORT bool runs_avx512(void) {
    return runs_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw");
}

EXPORT bool runs_avx512vnni(void) { return runs_avx512() && __builtin_cpu_supports("avx512vnni"); }
#elif defined(__APPLE__)
/* Every Arm Mac has the dot product extension. */
EXPORT bool runs_neon(void) { return true; }
#else
#include <sys/auxv.h>

EXPORT bool runs_neon(void) { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP; }
#endif

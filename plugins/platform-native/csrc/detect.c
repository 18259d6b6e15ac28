/* Built without target flags, so that any x86-64 CPU can be asked which kernels it runs. */
#include <stdbool.h>

#include "export.h"

EXPORT bool runs_avx2(void) {
    /* Every CPU with these two has F16C, which older compilers cannot ask about. */
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

EXPORT bool runs_avx512(void) {
    return runs_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw");
}

EXPORT bool runs_avx512vnni(void) { return runs_avx512() && __builtin_cpu_supports("avx512vnni"); }

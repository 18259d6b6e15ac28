/* Built without target flags, so that any CPU of the architecture can be asked which kernels it runs. */
#define _DEFAULT_SOURCE
#include <stdbool.h>

#include "export.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

EXPORT bool runs_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

EXPORT bool runs_avx512(void) {
    return runs_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw");
}

EXPORT bool runs_avx512vnni(void) { return runs_avx512() && __builtin_cpu_supports("avx512vnni"); }

/* Linux lets a process use the matrix registers once it has asked, so this also asks. */
EXPORT bool runs_amx(void) {
#ifdef __linux__
    enum { BF16_TILE_INT8 = 1 << 22 | 1 << 24 | 1 << 25, REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    unsigned a, b, c, features;
    return runs_avx512() && __get_cpuid_count(7, 0, &a, &b, &c, &features) &&
           (features & BF16_TILE_INT8) == BF16_TILE_INT8 && !syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA);
#else
    return false;
#endif
}
#elif defined(__APPLE__)
/* Every Arm Mac has the dot product extension. */
EXPORT bool runs_neon(void) { return true; }
#else
#include <sys/auxv.h>

EXPORT bool runs_neon(void) { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP; }
#endif

/* Vectors of LANES 32-bit values. Only the two headers that this one chooses from know an instruction set.
 *
 * Besides the usual operations, each of them gives:
 * - PIN, which keeps a sum in its register and its additions in order. Compilers would regroup them and spill.
 * - add_pair_products, for lanes that hold two int16 each. pair_totals gives the sum in each lane.
 * - add_quad_products, for lanes that hold four bytes each. A signed weight needs BYTE_ZERO added.
 *   Under NARROW_QUAD_SUMS a lane has two int16 sums, of two bytes each, and quad_totals adds them.
 * - look_up, which replaces each byte by its entry in a table of 16 that is repeated across a vector.
 */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

typedef float Floats __attribute__((vector_size(LANES * 4)));
typedef int32_t Ints __attribute__((vector_size(LANES * 4)));

#if LANES == 4
#include "simd_neon.h"
#elif LANES == 8 || LANES == 16
#include "simd_x86.h"
#else
#error "Define LANES as 4 (NEON), 8 (AVX2) or 16 (AVX-512)"
#endif

typedef float LooseFloats __attribute__((vector_size(LANES * 4), aligned(4), may_alias));
typedef int32_t LooseInts __attribute__((vector_size(LANES * 4), aligned(4), may_alias));
typedef int32_t Lane __attribute__((may_alias));

INLINE Floats load(const float *from) { return *(const LooseFloats *)from; }
INLINE void store(float *to, Floats value) { *(LooseFloats *)to = value; }
INLINE Ints load_ints(const void *from) { return *(const LooseInts *)from; }
INLINE Ints splat_lane(const void *from) { return splat_ints(*(const Lane *)from); }
INLINE Floats to_floats(Ints value) { return __builtin_convertvector(value, Floats); }

/* `mask` is the result of a vector comparison. */
INLINE Floats where(Ints mask, Floats yes, Floats no) {
    return (Floats)((mask & (Ints)yes) | (~mask & (Ints)no));
}

INLINE Ints lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load_ints(numbers);
}

/* Lane i takes the value of lane i ^ distance. */
INLINE Floats swapped(Floats value, const int distance) {
#define TWO(first) value[(first) ^ distance], value[((first) + 1) ^ distance]
#if LANES == 4
    return (Floats){TWO(0), TWO(2)};
#elif LANES == 8
    return (Floats){TWO(0), TWO(2), TWO(4), TWO(6)};
#else
    return (Floats){TWO(0), TWO(2), TWO(4), TWO(6), TWO(8), TWO(10), TWO(12), TWO(14)};
#endif
#undef TWO
}

INLINE Floats magnitude(Floats value) { return (Floats)((Ints)value & INT32_MAX); }
INLINE Floats within(Floats value, float limit) { return smaller(splat(limit), larger(splat(-limit), value)); }

/* Four floats, which every instruction set can hold. */
typedef float Four __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t FourInts __attribute__((vector_size(16)));

INLINE Four larger_four(Four a, Four b) {
    const FourInts first = a > b;
    return (Four)((first & (FourInts)a) | (~first & (FourInts)b));
}

INLINE float lane_sum(Floats value) {
    const Four *parts = (const Four *)&value;
    Four sums = parts[0];
    UNROLL for (int part = 1; part < LANES / 4; part++) sums += parts[part];
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

INLINE float lane_max(Floats value) {
    const Four *parts = (const Four *)&value;
    Four most = parts[0];
    UNROLL for (int part = 1; part < LANES / 4; part++) most = larger_four(most, parts[part]);
    return MAX(MAX(most[0], most[2]), MAX(most[1], most[3]));
}

/* 2^x to float32 precision, for x up to 100. Below -80 it is 0, which keeps slow denormals out of what follows. */
INLINE Floats power_of_two(Floats x) {
    const Ints whole = nearest(x);
    const Floats rest = x - to_floats(whole);
    static const float terms[] = {9.67554133e-3f, 5.55071327e-2f, 2.40221197e-1f, 6.93146967e-1f, 1};
    Floats series = splat(1.32764718e-3f);
    UNROLL for (int term = 0; term < 5; term++) series = fused(series, rest, splat(terms[term]));
    return where(x < -80, splat(0), series * (Floats)((whole + 127) << 23));
}

#define LOG2_E 1.44269504f

INLINE int ceil_div(int value, int unit) { return (value + unit - 1) / unit; }
INLINE int round_up(int value, int unit) { return ceil_div(value, unit) * unit; }

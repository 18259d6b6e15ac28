/* Vectors of LANES 32-bit values. Only this file knows the instruction set. */
#pragma once

#include <immintrin.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

typedef uint16_t Half;

#if LANES == 16
#define WIDE(name) _mm512_##name
typedef __m512i Wide;
typedef __m256i Narrow;
#define load_narrow(from) _mm256_loadu_si256((const Narrow *)(from))
#define store_narrow(to, value) _mm256_storeu_si256((Narrow *)(to), value)
#define narrow_ints(value) _mm512_cvtsepi32_epi16(value)
#elif LANES == 8
#define WIDE(name) _mm256_##name
typedef __m256i Wide;
typedef __m128i Narrow;
#define load_narrow(from) _mm_loadu_si128((const Narrow *)(from))
#define store_narrow(to, value) _mm_storeu_si128((Narrow *)(to), value)
#define narrow_ints(value) _mm_packs_epi32(_mm256_castsi256_si128(value), _mm256_extracti128_si256(value, 1))
#else
#error "Define LANES as 8 (AVX2) or 16 (AVX-512)"
#endif

/* Keeps a sum in its register and its additions in order. Left alone, compilers regroup them and spill. */
#ifndef PIN
#define PIN(value) __asm__("" : "+v"(value))
#endif

typedef float Floats __attribute__((vector_size(LANES * 4)));
typedef int32_t Ints __attribute__((vector_size(LANES * 4)));

INLINE Floats load(const float *from) { return WIDE(loadu_ps)(from); }
INLINE void store(float *to, Floats value) { WIDE(storeu_ps)(to, value); }
INLINE Floats splat(float value) { return WIDE(set1_ps)(value); }
INLINE Floats fused(Floats a, Floats b, Floats sum) { return WIDE(fmadd_ps)(a, b, sum); }
INLINE Floats larger(Floats a, Floats b) { return WIDE(max_ps)(a, b); }
INLINE Floats smaller(Floats a, Floats b) { return WIDE(min_ps)(a, b); }
INLINE Floats to_floats(Ints value) { return __builtin_convertvector(value, Floats); }
INLINE Ints nearest(Floats value) { return (Ints)WIDE(cvtps_epi32)(value); }

/* `mask` is the result of a vector comparison. */
INLINE Floats where(Ints mask, Floats yes, Floats no) {
    return (Floats)((mask & (Ints)yes) | (~mask & (Ints)no));
}

INLINE Ints lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    Ints lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes;
}

INLINE Floats load_halves(const Half *from) { return WIDE(cvtph_ps)(load_narrow(from)); }

INLINE void store_halves(Half *to, Floats value) {
    const Floats limit = splat(65504);
    store_narrow(to, WIDE(cvtps_ph)(smaller(limit, larger(-limit, value)), _MM_FROUND_TO_NEAREST_INT));
}

INLINE void store_shorts(int16_t *to, Ints value) { store_narrow(to, narrow_ints((Wide)value)); }

/* A vector of pairs holds two int16 in each lane. */
INLINE Ints load_pairs(const void *shorts) {
    Ints pairs;
    memcpy(&pairs, shorts, sizeof pairs);
    return pairs;
}
INLINE Ints widen_pairs(const void *bytes) { return (Ints)WIDE(cvtepi8_epi16)(load_narrow(bytes)); }

INLINE Ints splat_pair(const int16_t *from) {
    int32_t pair;
    memcpy(&pair, from, sizeof pair);
    return (Ints)WIDE(set1_epi32)(pair);
}

/* In each lane, sum + a.first * b.first + a.second * b.second. */
INLINE Ints add_pair_products(Ints sum, Ints a, Ints b) {
#ifdef VNNI
    return (Ints)WIDE(dpwssd_epi32)((Wide)sum, (Wide)a, (Wide)b);
#else
    return sum + (Ints)WIDE(madd_epi16)((Wide)a, (Wide)b);
#endif
}

INLINE float lane_sum(Floats value) {
    float sum = 0;
    UNROLL for (int lane = 0; lane < LANES / 2; lane++) sum += value[lane] + value[lane + LANES / 2];
    return sum;
}

INLINE float lane_max(Floats value) {
    float most = value[0];
    UNROLL for (int lane = 1; lane < LANES; lane++) most = MAX(most, value[lane]);
    return most;
}

/* e^x to float32 precision within +-60. Below that it is 0, which keeps slow denormals out of what follows.
 */
INLINE Floats exponential(Floats x) {
    const Floats limit = splat(60);
    const Floats bounded = smaller(limit, larger(-limit, x));
    const Ints twos = nearest(bounded * 1.44269504f);
    /* ln 2 in two parts, of which the first multiplies exactly. */
    Floats rest = fused(to_floats(twos), splat(-0.693359375f), bounded);
    rest = fused(to_floats(twos), splat(2.12194440e-4f), rest);

    static const float taylor[] = {1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2, 1, 1};
    Floats series = splat(1.f / 720);
    UNROLL for (int term = 0; term < 6; term++) series = fused(series, rest, splat(taylor[term]));
    return where(x < -limit, splat(0), series * (Floats)((twos + 127) << 23));
}

INLINE int ceil_div(int value, int unit) { return (value + unit - 1) / unit; }
INLINE int round_up(int value, int unit) { return ceil_div(value, unit) * unit; }

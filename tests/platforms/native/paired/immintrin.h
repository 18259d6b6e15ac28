/* The AVX-512 intrinsics that the kernels use, each as two AVX2 halves.
 * With this folder on the include path, the 16-lane kernels run on a CPU that has only 8. */
#pragma once
#include_next <immintrin.h>

#define PIN(value)

typedef union {
    __m512 floats;
    __m512i ints;
    __m256 half_floats[2];
    __m256i half_ints[2];
} Whole;

typedef union {
    __m256i ints;
    __m128i half_ints[2];
} Packed;

#define FLOATS(value) ((Whole){.floats = (value)}).half_floats[half]
#define INTS(value) ((Whole){.ints = (value)}).half_ints[half]
#define PACKED(value) ((Packed){.ints = (value)}).half_ints[half]
#define HALVES(Union, member, expression)                                                                    \
    ({                                                                                                       \
        Union joined;                                                                                        \
        for (int half = 0; half < 2; half++)                                                                 \
            joined.half_##member[half] = expression;                                                         \
        joined.member;                                                                                       \
    })

#define _mm512_loadu_ps(from) HALVES(Whole, floats, _mm256_loadu_ps(from + 8 * half))
#define _mm512_storeu_ps(to, a)                                                                              \
    for (int half = 0; half < 2; half++)                                                                     \
    _mm256_storeu_ps(to + 8 * half, FLOATS(a))
#define _mm512_set1_ps(a) HALVES(Whole, floats, _mm256_set1_ps(a))
#define _mm512_set1_epi32(a) HALVES(Whole, ints, _mm256_set1_epi32(a))
#define _mm512_fmadd_ps(a, b, c) HALVES(Whole, floats, _mm256_fmadd_ps(FLOATS(a), FLOATS(b), FLOATS(c)))
#define _mm512_max_ps(a, b) HALVES(Whole, floats, _mm256_max_ps(FLOATS(a), FLOATS(b)))
#define _mm512_min_ps(a, b) HALVES(Whole, floats, _mm256_min_ps(FLOATS(a), FLOATS(b)))
#define _mm512_cvtps_epi32(a) HALVES(Whole, ints, _mm256_cvtps_epi32(FLOATS(a)))
#define _mm512_cvtph_ps(a) HALVES(Whole, floats, _mm256_cvtph_ps(PACKED(a)))
#define _mm512_cvtps_ph(a, rounding) HALVES(Packed, ints, _mm256_cvtps_ph(FLOATS(a), rounding))
#define _mm512_cvtepi8_epi16(a) HALVES(Whole, ints, _mm256_cvtepi8_epi16(PACKED(a)))
#define _mm512_cvtsepi32_epi16(a)                                                                            \
    HALVES(Packed, ints, _mm_packs_epi32(_mm256_castsi256_si128(INTS(a)), _mm256_extracti128_si256(INTS(a), 1)))
#define _mm512_madd_epi16(a, b) HALVES(Whole, ints, _mm256_madd_epi16(INTS(a), INTS(b)))

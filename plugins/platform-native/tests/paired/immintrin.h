/* The AVX-512 intrinsics that the kernels use, each as two AVX2 halves.
 * With this folder on the include path, the 16-lane kernels run on a CPU that has only 8, and no VNNI or AMX. */
#pragma once
#include_next <immintrin.h>

#ifdef AMX
#include "matrix_registers.h"
#endif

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
#define HALVES(Union, member, expression)                                                                    \
    ({                                                                                                       \
        Union joined;                                                                                        \
        for (int half = 0; half < 2; half++)                                                                 \
            joined.half_##member[half] = expression;                                                         \
        joined.member;                                                                                       \
    })

#define _mm512_set1_ps(a) HALVES(Whole, floats, _mm256_set1_ps(a))
#define _mm512_set1_epi32(a) HALVES(Whole, ints, _mm256_set1_epi32(a))
#define _mm512_fmadd_ps(a, b, c) HALVES(Whole, floats, _mm256_fmadd_ps(FLOATS(a), FLOATS(b), FLOATS(c)))
#define _mm512_max_ps(a, b) HALVES(Whole, floats, _mm256_max_ps(FLOATS(a), FLOATS(b)))
#define _mm512_min_ps(a, b) HALVES(Whole, floats, _mm256_min_ps(FLOATS(a), FLOATS(b)))
#define _mm512_cvtps_epi32(a) HALVES(Whole, ints, _mm256_cvtps_epi32(FLOATS(a)))
#define _mm512_cvtsepi32_epi16(a)                                                                            \
    HALVES(Packed, ints, _mm_packs_epi32(_mm256_castsi256_si128(INTS(a)), _mm256_extracti128_si256(INTS(a), 1)))
#define _mm512_cvtsepi32_epi8(a)                                                                             \
    ({                                                                                                       \
        const Packed shorts = {.ints = _mm512_cvtsepi32_epi16(a)};                                           \
        _mm_packs_epi16(shorts.half_ints[0], shorts.half_ints[1]);                                           \
    })
#define _mm512_madd_epi16(a, b) HALVES(Whole, ints, _mm256_madd_epi16(INTS(a), INTS(b)))
#define _mm512_maddubs_epi16(a, b) HALVES(Whole, ints, _mm256_maddubs_epi16(INTS(a), INTS(b)))
#define _mm512_add_epi16(a, b) HALVES(Whole, ints, _mm256_add_epi16(INTS(a), INTS(b)))
#define _mm512_shuffle_epi8(a, b) HALVES(Whole, ints, _mm256_shuffle_epi8(INTS(a), INTS(b)))
#undef _mm512_cmp_ps_mask
#define _mm512_cmp_ps_mask(a, b, test)                                                                       \
    ({                                                                                                       \
        int bits = 0;                                                                                        \
        for (int half = 0; half < 2; half++)                                                                 \
            bits |= _mm256_movemask_ps(_mm256_cmp_ps(FLOATS(a), FLOATS(b), test)) << 8 * half;               \
        bits;                                                                                                \
    })
#define _mm512_dpwssd_epi32(sums, a, b)                                                                      \
    HALVES(Whole, ints, _mm256_add_epi32(INTS(sums), _mm256_madd_epi16(INTS(a), INTS(b))))

static __attribute__((noinline)) __m256i add_byte_products(__m256i sums, __m256i unsigned_bytes, __m256i bytes) {
    const __m256i even = _mm256_madd_epi16(_mm256_and_si256(unsigned_bytes, _mm256_set1_epi16(255)),
                                           _mm256_srai_epi16(_mm256_slli_epi16(bytes, 8), 8));
    const __m256i odd = _mm256_madd_epi16(_mm256_srli_epi16(unsigned_bytes, 8), _mm256_srai_epi16(bytes, 8));
    return _mm256_add_epi32(sums, _mm256_add_epi32(even, odd));
}
#define _mm512_dpbusd_epi32(sums, a, b) HALVES(Whole, ints, add_byte_products(INTS(sums), INTS(a), INTS(b)))

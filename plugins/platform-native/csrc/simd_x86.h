/* simd.h for AVX2 (LANES 8) and AVX-512 (LANES 16, with or without VNNI). */
#pragma once

#include <immintrin.h>

#if LANES == 16
#define WIDE(name) _mm512_##name
typedef __m512i Wide;
typedef __m256i Narrow;
#define store_narrow(to, value) _mm256_storeu_si256((Narrow *)(to), value)
#define narrow_ints(value) _mm512_cvtsepi32_epi16(value)
#define store_bytes(to, value) _mm_storeu_si128((__m128i *)(to), _mm512_cvtsepi32_epi8((Wide)(value)))
#define greater_bits(a, b) _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ)
#else
#define WIDE(name) _mm256_##name
typedef __m256i Wide;
typedef __m128i Narrow;
#define store_narrow(to, value) _mm_storeu_si128((Narrow *)(to), value)
#define narrow_ints(value) _mm_packs_epi32(_mm256_castsi256_si128(value), _mm256_extracti128_si256(value, 1))
#define store_bytes(to, value) _mm_storeu_si64(to, _mm_packs_epi16(narrow_ints((Wide)(value)), _mm_setzero_si128()))
#define greater_bits(a, b) _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GT_OQ))
#endif

#ifndef PIN
#define PIN(value) __asm__("" : "+v"(value))
#endif

INLINE void spin(void) { _mm_pause(); }
INLINE Floats splat(float value) { return WIDE(set1_ps)(value); }
INLINE Ints splat_ints(int32_t value) { return (Ints)WIDE(set1_epi32)(value); }
INLINE Floats fused(Floats a, Floats b, Floats sum) { return WIDE(fmadd_ps)(a, b, sum); }
INLINE Floats larger(Floats a, Floats b) { return WIDE(max_ps)(a, b); }
INLINE Floats smaller(Floats a, Floats b) { return WIDE(min_ps)(a, b); }
INLINE bool any_greater(Floats a, Floats b) { return greater_bits(a, b); }
INLINE Ints nearest(Floats value) { return (Ints)WIDE(cvtps_epi32)(value); }
INLINE void store_shorts(int16_t *to, Ints value) { store_narrow(to, narrow_ints((Wide)value)); }
INLINE Ints look_up(Ints table, Ints indices) { return (Ints)WIDE(shuffle_epi8)((Wide)table, (Wide)indices); }

typedef Ints PairSums;

INLINE Ints pair_totals(PairSums sums) { return sums; }

INLINE PairSums add_pair_products(PairSums sums, Ints a, Ints b) {
#ifdef VNNI
    sums = (Ints)WIDE(dpwssd_epi32)((Wide)sums, (Wide)a, (Wide)b);
#else
    sums += (Ints)WIDE(madd_epi16)((Wide)a, (Wide)b);
#endif
    PIN(sums);
    return sums;
}

/* x86's vectors multiply unsigned bytes by signed ones. AMX takes either. */
enum { BYTE_ZERO = 128 };
#ifdef AMX
enum { WEIGHT_ZERO = 0 };
#else
enum { WEIGHT_ZERO = BYTE_ZERO };
#endif

INLINE Ints add_quad_products(Ints sums, Ints weights, Ints inputs) {
#ifdef VNNI
    sums = (Ints)WIDE(dpbusd_epi32)((Wide)sums, (Wide)weights, (Wide)inputs);
#else
    sums = (Ints)WIDE(add_epi16)((Wide)sums, WIDE(maddubs_epi16)((Wide)weights, (Wide)inputs));
#endif
    PIN(sums);
    return sums;
}

#ifndef VNNI
#define NARROW_QUAD_SUMS
INLINE Ints quad_totals(Ints sums) { return (Ints)WIDE(madd_epi16)((Wide)sums, (Wide)splat_ints(0x10001)); }
#endif

/* simd.h for 64-bit Arm with the dot product extension (LANES 4). */
#pragma once

#include <arm_neon.h>

#define PIN(value) __asm__("" : "+w"(value))

INLINE void spin(void) { __asm__ volatile("isb"); }
INLINE Floats splat(float value) { return vdupq_n_f32(value); }
INLINE Ints splat_ints(int32_t value) { return vdupq_n_s32(value); }
INLINE Floats fused(Floats a, Floats b, Floats sum) { return vfmaq_f32(sum, a, b); }
INLINE Floats larger(Floats a, Floats b) { return vmaxq_f32(a, b); }
INLINE Floats smaller(Floats a, Floats b) { return vminq_f32(a, b); }
INLINE bool any_greater(Floats a, Floats b) { return vmaxvq_u32(vcgtq_f32(a, b)); }
INLINE Ints nearest(Floats value) { return vcvtnq_s32_f32(value); }
INLINE void store_shorts(int16_t *to, Ints value) { vst1_s16(to, vqmovn_s32(value)); }
INLINE void store_bytes(int8_t *to, Ints value) {
    const int8x8_t bytes = vqmovn_s16(vcombine_s16(vqmovn_s32(value), vdup_n_s16(0)));
    memcpy(to, &bytes, LANES);
}
INLINE Ints look_up(Ints table, Ints indices) { return (Ints)vqtbl1q_u8((uint8x16_t)table, (uint8x16_t)indices); }

/* Each of the eight products has a sum of its own, and neighbours are added at the end. */
typedef struct {
    int32x4_t low, high;
} PairSums;

INLINE Ints pair_totals(PairSums sums) { return vpaddq_s32(sums.low, sums.high); }

INLINE PairSums add_pair_products(PairSums sums, Ints a, Ints b) {
    sums.low = vmlal_s16(sums.low, vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b));
    sums.high = vmlal_high_s16(sums.high, (int16x8_t)a, (int16x8_t)b);
    PIN(sums.low);
    PIN(sums.high);
    return sums;
}

enum { BYTE_ZERO = 0, WEIGHT_ZERO = 0 };

INLINE Ints add_quad_products(Ints sums, Ints weights, Ints inputs) {
    sums = vdotq_s32(sums, (int8x16_t)weights, (int8x16_t)inputs);
    PIN(sums);
    return sums;
}

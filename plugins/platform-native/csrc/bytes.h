/* The rotation and the scales of the 8-bit format.
 *
 * A few activations are far larger than the rest, and would leave the others in their group few levels.
 * So groups of weights and of activations are both turned by a Hadamard matrix. That keeps their product,
 * and spreads an outlier evenly over its group.
 *
 * Without VNNI, x86 adds products of bytes in 16 bits, and widening every sum would cost half of the speed.
 * One such sum takes a strand: the first two of every four inputs of a chunk, or the last two. Strands are
 * scaled to lengths whose product is under 2^15, so the sum fits, by the Cauchy-Schwarz inequality.
 * Other instruction sets use the whole range of a byte.
 */
#pragma once

#include "shorts.h"

INLINE void turn_block(const float *values, float *turned, const int size) {
    Floats parts[GROUP / LANES];
    UNROLL for (int part = 0; part < size / LANES; part++) {
        Floats value = load(values + part * LANES) * (1 / sqrtf(size));
        UNROLL for (int bit = 0; bit < __builtin_ctz(LANES); bit++) {
            const Floats signs = where((lane_numbers() & 1 << bit) != 0, splat(-1), splat(1));
            value = fused(value, signs, swapped(value, 1 << bit));
        }
        parts[part] = value;
    }
    UNROLL for (int bit = 0; bit < __builtin_ctz(size / LANES); bit++)
        UNROLL for (int part = 0; part < size / LANES; part++)
            if (part >> bit & 1) {
                const Floats low = parts[part ^ 1 << bit], high = parts[part];
                parts[part ^ 1 << bit] = low + high, parts[part] = low - high;
            }
    UNROLL for (int part = 0; part < size / LANES; part++) store(turned + part * LANES, parts[part]);
}

/* It is its own inverse. A group that is not full is turned chunk by chunk. */
INLINE void turn(const float *restrict values, float *restrict turned, int count) {
    if (count == GROUP)
        turn_block(values, turned, GROUP);
    else
        for (int start = 0; start < count; start += CHUNK)
            turn_block(values + start, turned + start, CHUNK);
}

#ifdef NARROW_QUAD_SUMS
/* Rounding adds at most 2 to a strand's length, and 160 * 204 is under 2^15. */
static const float ACTIVATION_STRAND = 158, WEIGHT_STRAND = 202;

/* Give each lane the sum of the lanes in its strand. */
INLINE Floats strand_sums(Floats sums) {
    UNROLL for (int bit = 0; bit < __builtin_ctz(LANES); bit++)
        if (bit != 1)
            sums += swapped(sums, 1 << bit);
    return sums;
}

/* The least scale that keeps every strand within `length`, and every value within a byte.
 * With `paired`, two neighbours must fit in a byte together: x86 saturates the sum of their two products. */
INLINE float scale_8(const float *values, int count, float length, const bool paired) {
    Floats longest = splat(0), peaks = splat(0);
    for (int start = 0; start < count; start += CHUNK) {
        Floats squares = splat(0);
        UNROLL for (int index = 0; index < CHUNK; index += LANES) {
            const Floats size = magnitude(load(values + start + index));
            squares = fused(size, size, squares);
            peaks = larger(peaks, paired ? size + swapped(size, 1) : size);
        }
        longest = larger(longest, strand_sums(squares)); /* A NaN is in every value by now, so it stays. */
    }
    const float least = lane_max(peaks) / INT8_MAX, scale = sqrtf(lane_max(longest)) / length;
    return MAX(least, scale);
}

INLINE float activation_scale_8(const float *values, int count) {
    return scale_8(values, count, ACTIVATION_STRAND, true);
}

INLINE float weight_scale_8(const float *weights, int count) {
    return scale_8(weights, count, WEIGHT_STRAND, false);
}
#else
/* A NaN is in every value of its block by now, so the first of each chunk tells. */
INLINE float activation_scale_8(const float *values, int count) {
    float scale = peak_of(values, count) / INT8_MAX;
    for (int start = 0; start < count; start += CHUNK)
        scale += values[start] * 0;
    return scale;
}

INLINE float weight_scale_8(const float *weights, int count) { return activation_scale_8(weights, count); }
#endif

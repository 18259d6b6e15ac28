/* The scales of the 16-bit format, and rounding to a scale.
 *
 * A group of weights is scaled to a Euclidean length under 2^15 and a group of activations to one under
 * 2^16, so by the Cauchy-Schwarz inequality every partial sum of their product fits in an int32.
 */
#pragma once

#include "matrix.h"

/* Short of 2^15 and 2^16 by more than rounding can add to a group's length. */
static const float WEIGHT_LENGTH = 32700, ACTIVATION_LENGTH = 65400;

static const float SMALLEST_SCALE = 0x1p-60f;

/* Returns the scale that it used. */
INLINE float round_group(const float *values, int count, float scale, int16_t *integers) {
    scale = MAX(SMALLEST_SCALE, scale);
    const Floats factor = splat(1 / scale);
    int index = 0;
    do store_shorts(integers + index, nearest(load(values + index) * factor));
    while ((index += LANES) < count);
    return scale;
}

INLINE float length_of(const float *values, int count) {
    Floats squares = splat(0);
    for (int index = 0; index < count; index += LANES)
        squares = fused(load(values + index), load(values + index), squares);
    return sqrtf(lane_sum(squares));
}

INLINE float peak_of(const float *values, int count) {
    Floats peaks = splat(0);
    for (int index = 0; index < count; index += LANES)
        peaks = larger(peaks, magnitude(load(values + index)));
    return lane_max(peaks);
}

INLINE float activation_scale_16(const float *values, int count) {
    const float least = peak_of(values, count) / INT16_MAX, scale = length_of(values, count) / ACTIVATION_LENGTH;
    return MAX(least, scale);
}

/* A power of two leaves all but the smallest bfloat16 weights exact. */
INLINE float weight_scale_16(const float *weights, int count) {
    const float least = length_of(weights, count) / WEIGHT_LENGTH;
    int exponent;
    frexpf(least, &exponent);
    return least ? ldexpf(1, exponent) : 0;
}

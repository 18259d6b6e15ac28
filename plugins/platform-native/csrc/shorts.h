/* The scales of the 16-bit format.
 *
 * A group of weights is scaled to a Euclidean length under 2^15 and a group of activations to one under
 * 2^16, so by the Cauchy-Schwarz inequality every partial sum of their product fits in an int32.
 */
#pragma once

#include "matrix.h"

/* Short of 2^15 and 2^16 by more than rounding can add to a group's length. */
static const float WEIGHT_LENGTH = 32700, ACTIVATION_LENGTH = 65400;

INLINE float length_of(const float *values, int count) {
    Floats squares = splat(0);
    for (int index = 0; index < count; index += LANES)
        squares = fused(load(values + index), load(values + index), squares);
    return sqrtf(lane_sum(squares));
}

INLINE float activation_scale_16(const float *values, int count) {
    Floats peaks = splat(0);
    for (int index = 0; index < count; index += LANES)
        peaks = larger(peaks, larger(load(values + index), -load(values + index)));
    const float least = lane_max(peaks) / INT16_MAX, scale = length_of(values, count) / ACTIVATION_LENGTH;
    return MAX(least, scale);
}

/* A power of two leaves all but the smallest bfloat16 weights exact. */
INLINE float weight_scale_16(const float *weights, int count) {
    const float least = length_of(weights, count) / WEIGHT_LENGTH;
    int exponent;
    frexpf(least, &exponent);
    return least ? ldexpf(1, exponent) : 0;
}

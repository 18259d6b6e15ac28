/* The rotation and the scales of the 8-bit format.
 *
 * A few activations are far larger than the rest, and would leave the others in their group few levels.
 * So groups of weights and of activations are both turned by a Hadamard matrix. That keeps their product,
 * and spreads an outlier evenly over its group.
 *
 * Without VNNI, x86 adds products of bytes in 16 bits, and widening every sum would cost half of the speed.
 * One such sum takes a strand: the first two of every four inputs of a chunk, or the last two. Strands are
 * scaled to lengths whose product is under 2^15, so the sum fits, by the Cauchy-Schwarz inequality. Every
 * instruction set uses these scales.
 */
#pragma once

#include "matrix.h"

/* Rounding adds at most 2 to a strand's length, and 160 * 204 is under 2^15. */
static const float ACTIVATION_STRAND = 158, WEIGHT_STRAND = 202;

INLINE void turn_block(const float *restrict values, float *restrict turned, const int size) {
    float buffers[2][GROUP];
    int stages = __builtin_ctz(size);
    const float *from = values;
    UNROLL while (stages--) {
        float *to = buffers[stages % 2];
        for (int index = 0; index < size / 2; index++) {
            to[index] = from[2 * index] + from[2 * index + 1];
            to[index + size / 2] = from[2 * index] - from[2 * index + 1];
        }
        from = to;
    }
    for (int index = 0; index < size; index++)
        turned[index] = from[index] * (1 / sqrtf(size));
}

/* It is its own inverse. A group that is not full is turned chunk by chunk. */
static void turn(const float *restrict values, float *restrict turned, int count) {
    if (count == GROUP)
        turn_block(values, turned, GROUP);
    else
        for (int start = 0; start < count; start += CHUNK)
            turn_block(values + start, turned + start, CHUNK);
}

/* The least scale that keeps every strand within `length`, and every value within a byte.
 * With `paired`, two neighbours must fit in a byte together: x86 saturates the sum of their two products. */
INLINE float scale_8(const float *values, int count, float length, const bool paired) {
    float longest = 0;
    Four peaks = {0};
    for (int start = 0; start < count; start += CHUNK) {
        Four squares = {0};
        UNROLL for (int index = 0; index < CHUNK; index += 4) {
            const Four value = *(const Four *)(values + start + index);
            Four size = (Four)((FourInts)value & INT32_MAX);
            squares += value * value;
            if (paired)
                size += (Four){size[1], size[0], size[3], size[2]};
            peaks = larger_four(peaks, size);
        }
        const float strand = MAX(squares[0] + squares[1], squares[2] + squares[3]);
        longest = MAX(longest, strand); /* A NaN is in every value by now, so it stays. */
    }
    const float least = MAX(MAX(peaks[0], peaks[1]), MAX(peaks[2], peaks[3])) / INT8_MAX;
    const float scale = sqrtf(longest) / length;
    return MAX(least, scale);
}

INLINE float activation_scale_8(const float *values, int count) {
    return scale_8(values, count, ACTIVATION_STRAND, true);
}

INLINE float weight_scale_8(const float *weights, int count) {
    return scale_8(weights, count, WEIGHT_STRAND, false);
}

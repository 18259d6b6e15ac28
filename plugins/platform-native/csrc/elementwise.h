/* Norms and activations. Each value is computed alike wherever it lies in an array. */
#pragma once

#include "simd.h"

INLINE float dot(const float *left, const float *right, int size) {
    Floats sums = splat(0);
    int index = 0;
    for (; index + LANES <= size; index += LANES)
        sums = fused(load(left + index), load(right + index), sums);
    float sum = lane_sum(sums);
    for (; index < size; index++)
        sum += left[index] * right[index];
    return sum;
}

INLINE void scale_by(float factor, float *values, int size) {
    for (int index = 0; index < size; index++)
        values[index] *= factor;
}

/* `weights` may be NULL, and `result` may be `values`. */
static inline void rms_norm(const float *values, const float *weights, int size, float eps, float *result) {
    const float factor = 1 / sqrtf(dot(values, values, size) / size + eps);
    for (int index = 0; index < size; index++)
        result[index] = weights ? values[index] * factor * weights[index] : values[index] * factor;
}

typedef enum { SIGMOID, SILU, GELU } Activation;

/* SiLU and GELU are both x times the logistic function: of x, or of twice what GELU takes the tanh of. */
INLINE Floats activate(Floats x, Activation activation) {
    const Floats argument = activation == GELU ? x * (1.59576912f + 0.07135481f * x * x) : x;
    return (activation == SIGMOID ? splat(1) : x) / (1 + power_of_two(within(argument * -LOG2_E, 100)));
}

/* Multiply each value by the activation of its gate. */
static inline void apply_gates(const float *gates, Activation activation, float *values, int size) {
    int index = 0;
    for (; index + LANES <= size; index += LANES)
        store(values + index, activate(load(gates + index), activation) * load(values + index));
    if (index == size)
        return;
    float rest[LANES] = {0};
    memcpy(rest, gates + index, (size - index) * sizeof(float));
    store(rest, activate(load(rest), activation));
    for (int lane = 0; index + lane < size; lane++)
        values[index + lane] *= rest[lane];
}

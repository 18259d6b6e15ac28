/* The head, which turns hidden states into logits, and the screen, an 8-bit copy that is quicker to read.
 *
 * The rounding of the weights and of the hidden state bounds the error of a screened logit (Cauchy-Schwarz
 * again). A head from a quantized file is as small as a screen, and has none.
 */
#pragma once

#include "matrix.h"

typedef struct {
    float length, error; /* Euclidean: of a vector, and of what 8 bits change in it. */
} Rounding;

typedef struct {
    Matrix exact, screen; /* The screen's memory may be NULL. */
    Rounding *roundings;  /* [panel]: the most of any of its tokens */
    int32_t vocab_size;
    float soft_cap; /* If not 0, a logit x becomes soft_cap * tanh(x / soft_cap). */
} Head;

typedef struct {
    const float *hidden;   /* [count][exact.inputs] */
    const uint32_t *masks; /* [count][words], or NULL */
    ShortGroup *groups;    /* Scratch for two of `Rows`. */
    float *scales;
    int32_t count;
} Question;

/* A question's hidden states, in the formats of the head and of the screen. */
typedef struct {
    const Head *head;
    const Question *question;
    Rows rows, screened;
} HeadInput;

HeadInput head_input(const Head *head, const Question *question);

/* What the screen changes in a row's hidden state. */
Rounding hidden_rounding(const HeadInput *input, int row);

/* The most by which a screened logit of the panel can be wrong. */
INLINE float screen_error(const Head *head, int panel, Rounding hidden) {
    const Rounding weights = head->roundings[panel];
    return weights.error * (hidden.length + hidden.error) + weights.length * hidden.error;
}

/* Bit i says whether the row may take the panel's token i. */
INLINE uint32_t allowed(const HeadInput *input, int row, int panel) {
    const int vocab_size = input->head->vocab_size, token = panel * PANEL;
    if (token >= vocab_size)
        return 0;
    const uint32_t present = UINT32_MAX >> (32 - MIN(PANEL, vocab_size - token));
    const uint32_t *masks = input->question->masks;
    return masks ? masks[(size_t)row * ceil_div(vocab_size, 32) + token / 32] >> token % 32 & present
                 : present;
}

/* Keep the lanes whose bits are set, and make the others -infinity. */
INLINE Floats masked(Floats logits, uint32_t bits) {
    return where((1 << lane_numbers() & (int32_t)bits) != 0, logits, splat(-INFINITY));
}

/* Logits, computed only for the panels in which a row's mask allows a token.
 *
 * A greedy draw reads an 8-bit copy of the head, the screen. The rounding of the weights and of the hidden
 * state bounds the error of a screened logit (Cauchy-Schwarz again), so only the panels that could still hold
 * the best token are computed in full, and the pick is exactly the one that the full head makes. A head from a
 * quantized file is as small as a screen, and has none.
 */
#include "shorts.h"

typedef struct {
    float length, error; /* Euclidean: of a vector, and of what 8 bits change in it. */
} Rounding;

typedef struct {
    Matrix exact, screen; /* The screen's memory may be NULL. */
    Rounding *roundings; /* [panel]: the most of any of its tokens */
    int32_t vocab_size;
} Head;

typedef struct {
    const float *hidden;   /* [count][exact.inputs] */
    const uint32_t *masks; /* [count][words], or NULL */
    ShortGroup *groups;    /* Scratch for two of `Rows`. */
    float *scales;
    int32_t count;
} Question;

typedef struct {
    const Head *head;
    const Question *question;
    Rows rows, screened;
    float *logits; /* [count][exact.outputs], or NULL to screen */
    float *peaks;  /* [panel][count]: the best screened logit that is allowed */
    int32_t *tokens;
} Scan;

/* Bit i says whether the row may take the panel's token i. */
INLINE uint32_t allowed(const Scan *scan, int row, int panel) {
    const int vocab_size = scan->head->vocab_size, token = panel * PANEL;
    if (token >= vocab_size)
        return 0;
    const uint32_t present = UINT32_MAX >> (32 - MIN(PANEL, vocab_size - token));
    const uint32_t *masks = scan->question->masks;
    return masks ? masks[(size_t)row * ceil_div(vocab_size, 32) + token / 32] >> token % 32 & present
                 : present;
}

INLINE float best_allowed(const float logits[PANEL], uint32_t bits) {
    const Ints lanes = 1 << lane_numbers();
    const Floats left = where((lanes & (int32_t)bits) != 0, load(logits), splat(-INFINITY));
    const Floats right =
        where((lanes & (int32_t)(bits >> LANES)) != 0, load(logits + LANES), splat(-INFINITY));
    return lane_max(larger(left, right));
}

static void scan_rows(const Scan *scan, int panel, int first, int count) {
    const bool exact = scan->logits || !scan->head->screen.memory;
    const Matrix *matrix = exact ? &scan->head->exact : &scan->head->screen;
    _Alignas(CACHE_LINE) float sums[MAX_RUN][PANEL];
    multiply_panel(matrix, panel, exact ? &scan->rows : &scan->screened, first, count, sums);
    for (int row = first; row < first + count; row++) {
        if (scan->logits) {
            float *logits = scan->logits + (size_t)row * matrix->outputs + panel * PANEL;
            store(logits, load(sums[row - first]));
            store(logits + LANES, load(sums[row - first] + LANES));
        } else {
            const float peak = best_allowed(sums[row - first], allowed(scan, row, panel));
            scan->peaks[(size_t)panel * scan->rows.count + row] = peak;
        }
    }
}

static void scan_panel(const void *job, int panel) {
    const Scan *scan = job;
    for (int row = 0; row < scan->rows.count;) {
        const int first = row;
        while (row < MIN(scan->rows.count, first + MAX_RUN) && allowed(scan, row, panel))
            row++;
        if (row > first)
            scan_rows(scan, panel, first, row - first);
        else
            row++;
    }
}

typedef struct {
    int token; /* -1 until there is one */
    float logit;
} Best;

static Best rescore(const Scan *scan, int row, int panel, Best best) {
    float logits[1][PANEL];
    multiply_panel(&scan->head->exact, panel, &scan->rows, row, 1, logits);
    const uint32_t bits = allowed(scan, row, panel);
    for (int lane = 0; lane < PANEL; lane++) {
        const Best found = {panel * PANEL + lane, logits[0][lane]};
        const bool better =
            found.logit > best.logit || (found.logit == best.logit && found.token < best.token);
        if (bits >> lane & 1 && (better || best.token < 0))
            best = found;
    }
    return best;
}

/* It overwrites `screened`. */
static Rounding compare(const float *exact, float *screened, int width) {
    const float float_error = 1e-4f; /* Covers the rounding of the float32 sums. */
    for (int input = 0; input < width; input++)
        screened[input] -= exact[input];
    const float length = length_of(exact, width);
    return (Rounding){length, length_of(screened, width) + float_error * length};
}

static void settle_row(const void *job, int row) {
    const Scan *scan = job;
    const Head *head = scan->head;
    const int panels = head->exact.outputs / PANEL, width = head->exact.inputs;
    const size_t stride = scan->rows.count;
    const float *peaks = scan->peaks + row;

    int leader = -1;
    for (int panel = 0; panel < panels; panel++)
        if (allowed(scan, row, panel) && (leader < 0 || peaks[panel * stride] > peaks[leader * stride]))
            leader = panel;
    Best best = rescore(scan, row, MAX(leader, 0), (Best){-1, 0});
    if (!head->screen.memory) {
        scan->tokens[row] = best.token;
        return;
    }

    float exact[width], screened[width];
    rows_get(&scan->rows, row, exact, width);
    rows_get(&scan->screened, row, screened, width);
    const Rounding hidden = compare(exact, screened, width);
    for (int panel = 0; panel < panels; panel++) {
        const Rounding weights = head->roundings[panel];
        const float slack = weights.error * (hidden.length + hidden.error) + weights.length * hidden.error;
        if (panel != leader && allowed(scan, row, panel) && peaks[panel * stride] + slack >= best.logit)
            best = rescore(scan, row, panel, best);
    }
    scan->tokens[row] = best.token;
}

static void scan_head(Pool *pool, Scan *scan) {
    const Question *question = scan->question;
    const int width = scan->head->exact.inputs;
    const size_t groups = (size_t)ceil_div(width, GROUP) * question->count;
    scan->rows = (Rows){question->groups, question->scales, question->count, scan->head->exact.format};
    scan->screened = (Rows){question->groups + groups, question->scales + groups, question->count, BYTES};
    for (int row = 0; row < question->count; row++) {
        rows_set(&scan->rows, row, question->hidden + (size_t)row * width, width);
        rows_set(&scan->screened, row, question->hidden + (size_t)row * width, width);
    }
    pool_run(pool, scan_panel, scan, scan->head->exact.outputs / PANEL);
}

/* Fill logits[count][exact.outputs] wherever the masks allow. */
EXPORT void head_logits(Pool *pool, const Head *head, const Question *question, float *logits) {
    scan_head(pool, &(Scan){.head = head, .question = question, .logits = logits});
}

/* Find each row's likeliest allowed token, the lowest on a tie. `peaks` is scratch for count floats a panel.
 */
EXPORT void head_argmax(Pool *pool, const Head *head, const Question *question, float *peaks,
                        int32_t *tokens) {
    Scan scan = {.head = head, .question = question, .peaks = peaks, .tokens = tokens};
    scan_head(pool, &scan);
    pool_run(pool, settle_row, &scan, question->count);
}

static void measure_panel(const void *job, int panel) {
    const Head *head = job;
    const int width = head->exact.inputs;
    float exact[width], screened[width];
    Rounding most = {0};
    for (int token = panel * PANEL; token < (panel + 1) * PANEL; token++) {
        matrix_unpack(&head->exact, token, exact);
        matrix_unpack(&head->screen, token, screened);
        const Rounding own = compare(exact, screened, width);
        most = (Rounding){MAX(most.length, own.length), MAX(most.error, own.error)};
    }
    head->roundings[panel] = most;
}

/* Fill `head->roundings`, once both matrices are packed. */
EXPORT void head_measure(Pool *pool, const Head *head) {
    pool_run(pool, measure_panel, head, head->exact.outputs / PANEL);
}

/* Greedy picks. Panels in which a row's mask allows no token are skipped.
 *
 * The screen is scanned first. Only the panels that could still hold the best token are computed in full,
 * so the pick is exactly the one that the full head makes.
 */
#include "head.h"
#include "shorts.h"

typedef struct {
    HeadInput input;
    float *peaks; /* [panel][count]: the best screened logit that is allowed */
    int32_t *tokens;
} Scan;

static void scan_rows(const Scan *scan, int panel, int first, int count) {
    const HeadInput *input = &scan->input;
    const bool exact = !input->head->screen.memory;
    const Matrix *matrix = exact ? &input->head->exact : &input->head->screen;
    _Alignas(CACHE_LINE) float sums[MAX_RUN][PANEL];
    multiply_panel(matrix, panel, exact ? &input->rows : &input->screened, first, count, sums);
    for (int row = first; row < first + count; row++) {
        const uint32_t bits = allowed(input, row, panel);
        const float *logits = sums[row - first];
        scan->peaks[(size_t)panel * input->rows.count + row] =
            lane_max(larger(masked(load(logits), bits), masked(load(logits + LANES), bits >> LANES)));
    }
}

static void scan_panel(const void *job, int panel) {
    const Scan *scan = job;
    for (int row = 0; row < scan->input.rows.count;) {
        const int first = row;
        while (row < MIN(scan->input.rows.count, first + MAX_RUN) && allowed(&scan->input, row, panel))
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
    multiply_panel(&scan->input.head->exact, panel, &scan->input.rows, row, 1, logits);
    const uint32_t bits = allowed(&scan->input, row, panel);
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

Rounding hidden_rounding(const HeadInput *input, int row) {
    const int width = input->head->exact.inputs;
    float exact[width], screened[width];
    rows_get(&input->rows, row, exact, width);
    rows_get(&input->screened, row, screened, width);
    return compare(exact, screened, width);
}

static void settle_row(const void *job, int row) {
    const Scan *scan = job;
    const HeadInput *input = &scan->input;
    const Head *head = input->head;
    const int panels = head->exact.outputs / PANEL;
    const size_t stride = input->rows.count;
    const float *peaks = scan->peaks + row;

    int leader = -1;
    for (int panel = 0; panel < panels; panel++)
        if (allowed(input, row, panel) && (leader < 0 || peaks[panel * stride] > peaks[leader * stride]))
            leader = panel;
    Best best = rescore(scan, row, MAX(leader, 0), (Best){-1, 0});
    if (head->screen.memory) {
        const Rounding hidden = hidden_rounding(input, row);
        for (int panel = 0; panel < panels; panel++)
            if (panel != leader && allowed(input, row, panel) &&
                peaks[panel * stride] + screen_error(head, panel, hidden) >= best.logit)
                best = rescore(scan, row, panel, best);
    }
    scan->tokens[row] = best.token;
}

HeadInput head_input(const Head *head, const Question *question) {
    const int width = head->exact.inputs;
    const size_t groups = (size_t)ceil_div(width, GROUP) * question->count;
    const Rows rows = {question->groups, question->scales, question->count, head->exact.format};
    const Rows screened = {question->groups + groups, question->scales + groups, question->count, BYTES};
    for (int row = 0; row < question->count; row++) {
        rows_set(&rows, row, question->hidden + (size_t)row * width, width);
        rows_set(&screened, row, question->hidden + (size_t)row * width, width);
    }
    return (HeadInput){head, question, rows, screened};
}

/* Find each row's likeliest allowed token, the lowest on a tie. `peaks` is scratch for count floats a panel.
 */
EXPORT void head_argmax(Pool *pool, const Head *head, const Question *question, float *peaks,
                        int32_t *tokens) {
    const Scan scan = {head_input(head, question), peaks, tokens};
    pool_run(pool, scan_panel, &scan, head->exact.outputs / PANEL);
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

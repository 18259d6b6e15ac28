/* Draws with a temperature, a penalty, a bias or log-probabilities, by the rules of socore's `Draw`.
 *
 * A row's logits first come from the screen. Then panels are computed again from the exact head, until they
 * are sure to hold the likeliest tokens that were asked for, and all but TAIL of the probability. The other
 * panels keep their screened logits. Which panels those are depends on the row and its draw alone.
 *
 * The pick is made before anything is computed for log-probabilities, so asking for them does not change it.
 */
#include <stdlib.h>

#include "head.h"

/* The most weight that screened logits stand for, whatever their errors, as a share of the exact ones'. */
static const double TAIL = 0.05;

typedef struct {
    double temperature, uniform, top_p, min_p, penalty;
    const int32_t *repeated, *biased; /* Tokens of the vocabulary, each at most once. */
    const float *biases;
    int32_t repeated_count, bias_count, top_k;
    int32_t logprobs; /* -1 for none */
    int32_t token;    /* -1 until it is picked */
    float logprob;
    int32_t top_count;    /* The alternatives, which are left at the start of the row's `ranked`. */
    int32_t exact_panels; /* How many the exact head computed. */
} RowDraw;

typedef struct {
    int32_t token;
    float logit;
} Ranked;

typedef enum { BARRED, SCREENED, EXACT, TO_SCREEN, TO_COMPUTE } PanelState;

typedef struct {
    float *logits;   /* [count][exact.outputs], masked. A BARRED panel has none. */
    Ranked *ranked;  /* [count][exact.outputs] */
    float *peaks;    /* [count][panel]: the best logit */
    float *bounds;   /* [count][panel] */
    uint8_t *states; /* [count][panel] */
} DrawScratch;

typedef struct DrawRow DrawRow;
typedef void Stage(DrawRow *row);

struct DrawRow {
    const HeadInput *input;
    RowDraw *draw;
    int index, panels;
    float *logits, *peaks, *bounds;
    Ranked *ranked;
    uint8_t *states;
    float best;        /* The highest of `peaks`. */
    int leaders;       /* How many of `ranked` were the likeliest by the screen, and are now exact. */
    bool has_requests; /* Whether any panel is TO_SCREEN or TO_COMPUTE. */
};

typedef struct {
    DrawRow *rows;
    int count;
    Stage *stage;
} Drawing;

/* Computing panels */

INLINE Floats capped(Floats logits, float cap) {
    return cap ? cap - 2 * cap / (1 + power_of_two(within(logits * (2 * LOG2_E / cap), 100))) : logits;
}

INLINE void find_peak(DrawRow *row, int panel) {
    const float *logits = row->logits + panel * PANEL;
    row->peaks[panel] = lane_max(larger(load(logits), load(logits + LANES)));
}

static void compute_rows(DrawRow *rows, int count, int panel) {
    const HeadInput *input = rows->input;
    const bool exact = rows->states[panel] == TO_COMPUTE;
    const Matrix *matrix = exact ? &input->head->exact : &input->head->screen;
    _Alignas(CACHE_LINE) float sums[MAX_RUN][PANEL];
    multiply_panel(matrix, panel, exact ? &input->rows : &input->screened, rows->index, count, sums);
    for (int row = 0; row < count; row++) {
        const uint32_t bits = allowed(input, rows[row].index, panel);
        for (int lane = 0; lane < PANEL; lane += CACHE_LINE / sizeof(float))
            __builtin_prefetch(rows[row].logits + (panel + 2) * PANEL + lane, 1);
        for (int lane = 0; lane < PANEL; lane += LANES) {
            const Floats logits = capped(load(sums[row] + lane), input->head->soft_cap);
            store(rows[row].logits + panel * PANEL + lane, masked(logits, bits >> lane));
        }
        find_peak(&rows[row], panel);
    }
}

/* Rows share the reading of a panel. They all ask for the screen, or all for the exact head. */
static void compute_panel(const void *job, int panel) {
    const Drawing *drawing = job;
    for (int row = 0; row < drawing->count; row++) {
        const int first = row;
        while (row < drawing->count && drawing->rows[row].states[panel] >= TO_SCREEN)
            row++;
        if (row > first)
            compute_rows(drawing->rows + first, row - first, panel);
    }
}

static void request_exact(DrawRow *row, int panel) {
    if (row->states[panel] == SCREENED)
        row->states[panel] = TO_COMPUTE, row->has_requests = true;
}

/* Apply the penalty and the bias to the panels that have just been computed. */
static void receive_panels(DrawRow *row) {
    RowDraw *draw = row->draw;
    for (int index = 0; index < draw->repeated_count + draw->bias_count; index++) {
        const int bias = index - draw->repeated_count;
        const int token = bias < 0 ? draw->repeated[index] : draw->biased[bias];
        if (row->states[token / PANEL] < TO_SCREEN)
            continue;
        const float logit = row->logits[token], penalty = draw->penalty;
        if (bias < 0)
            row->logits[token] = logit > 0 ? logit / penalty : logit * penalty;
        else
            row->logits[token] = logit + draw->biases[bias];
        find_peak(row, token / PANEL);
    }
    float best = -INFINITY;
    int computed = 0;
    for (int panel = 0; panel < row->panels; panel++) {
        const uint8_t state = row->states[panel];
        computed += state == TO_COMPUTE;
        row->states[panel] = state == TO_COMPUTE ? EXACT : state == TO_SCREEN ? SCREENED : state;
        best = row->peaks[panel] > best ? row->peaks[panel] : best;
    }
    draw->exact_panels += computed;
    row->best = best, row->has_requests = false;
}

/* Weights: the likeliest token has 1 */

/* What turns a difference of logits into a power of two. Beyond these limits it would leave float32. */
INLINE float steepness(double temperature) { return LOG2_E / MAX(1e-20, MIN(temperature, 1e20)); }

/* The weights of half a panel, if each logit were higher by `lift`. Logits under `floor` have none. */
INLINE Floats weights_at(const DrawRow *row, int token, float steep, float floor, float lift) {
    const Floats logits = load(row->logits + token);
    const Floats powers = within((logits - row->best + lift) * steep, 100);
    return where(logits >= floor, power_of_two(powers), splat(0));
}

INLINE float panel_weight(const DrawRow *row, int panel, float steep, float floor, float lift) {
    const float peak = row->peaks[panel];
    if (peak < floor || !((peak - row->best + lift) * steep >= -80))
        return 0;
    return lane_sum(weights_at(row, panel * PANEL, steep, floor, lift) +
                    weights_at(row, panel * PANEL + LANES, steep, floor, lift));
}

/* It leaves each panel's weight in `bounds`. */
static double total_weight(DrawRow *row, float steep, float floor) {
    double total = 0;
    for (int panel = 0; panel < row->panels; panel++)
        total += row->bounds[panel] = panel_weight(row, panel, steep, floor, 0);
    return total;
}

static int by_likelihood(const void *one, const void *other) {
    const Ranked *a = one, *b = other;
    return a->logit != b->logit ? (a->logit < b->logit) - (a->logit > b->logit) : a->token - b->token;
}

enum { DEEPEST = 64 }; /* Further than this below the best logit, a search takes every token. */

/* How far below the best logit to look for `count` tokens: far enough for as many panels. */
static float depth_for(const DrawRow *row, int count) {
    enum { STEPS_IN_ONE = 4, STEPS = DEEPEST * STEPS_IN_ONE };
    int panels_at[STEPS] = {0}, step = 0;
    for (int panel = 0; count > 1 && panel < row->panels; panel++) {
        const float steps = (row->best - row->peaks[panel]) * STEPS_IN_ONE;
        if (steps < STEPS)
            panels_at[(int)steps]++;
    }
    for (int found = 0; count > 1 && found < count && step < STEPS;)
        found += panels_at[step++];
    return (float)step / STEPS_IN_ONE;
}

/* Sort the likeliest tokens into `ranked`: at least `count`, with at least `weight` together, or else all. */
static int rank_tokens(DrawRow *row, int count, double weight, float steep) {
    for (float depth = depth_for(row, count);; depth = depth < DEEPEST ? depth + 1 : INFINITY) {
        const float floor = row->best - depth;
        int found = 0;
        double sum = 0;
        for (int panel = 0; panel < row->panels; panel++) {
            if (!(row->peaks[panel] >= floor && row->peaks[panel] > -INFINITY))
                continue;
            sum += weight ? panel_weight(row, panel, steep, floor, 0) : 0;
            for (int token = panel * PANEL; token < (panel + 1) * PANEL; token++)
                if (row->logits[token] >= floor && row->logits[token] > -INFINITY)
                    row->ranked[found++] = (Ranked){token, row->logits[token]};
        }
        if ((found >= count && sum >= weight) || !(floor > -INFINITY)) {
            qsort(row->ranked, found, sizeof(Ranked), by_likelihood);
            return found;
        }
    }
}

/* Choosing the panels that must be exact */

static void request_leaders(DrawRow *row, int count) {
    const int found = rank_tokens(row, count, 0, 0);
    row->leaders = MIN(found, count);
    for (int index = 0; index < row->leaders; index++)
        request_exact(row, row->ranked[index].token / PANEL);
}

INLINE int binary_exponent(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits >> 23 & 0xff;
}

/* Ask for the panels that could beat a leader and, unless `temperature` is 0, for all but the tail. */
static void request_rivals(DrawRow *row, double temperature) {
    const Rounding hidden = hidden_rounding(row->input, row->index);
    const float steep = steepness(temperature), stretch = MAX(row->draw->penalty, 1 / row->draw->penalty);
    float weakest = INFINITY;
    for (int index = 0; index < row->leaders; index++)
        weakest = MIN(weakest, row->logits[row->ranked[index].token]);

    double exact = 0, by_exponent[256] = {0};
    for (int panel = 0; panel < row->panels; panel++) {
        const float error = screen_error(row->input->head, panel, hidden) * stretch;
        if (row->peaks[panel] + error >= weakest)
            request_exact(row, panel);
        if (temperature && row->states[panel] == EXACT)
            exact += panel_weight(row, panel, steep, -INFINITY, 0);
        if (temperature && row->states[panel] == SCREENED) {
            const float bound = row->bounds[panel] = panel_weight(row, panel, steep, -INFINITY, error);
            by_exponent[binary_exponent(bound)] += bound;
        }
    }
    /* The lightest panels are left, for as long as their bounds fit in the tail. */
    int exponent = 0;
    for (double left = 0; exponent < 256 && (left += by_exponent[exponent]) <= TAIL * exact;)
        exponent++;
    for (int panel = 0; temperature && panel < row->panels; panel++)
        if (binary_exponent(row->bounds[panel]) >= exponent)
            request_exact(row, panel);
}

/* Picking */

/* The least logit that survives min_p, top_k and top_p. Tokens that tie are kept together. */
static float least_kept(DrawRow *row, float steep) {
    const RowDraw *draw = row->draw;
    float floor = row->best + log2(draw->min_p) / steep;
    if (draw->top_k && rank_tokens(row, draw->top_k, 0, 0) >= draw->top_k)
        floor = MAX(floor, row->ranked[draw->top_k - 1].logit);
    if (draw->top_p < 1) {
        double wanted = draw->top_p * total_weight(row, steep, floor);
        const int found = rank_tokens(row, 1, wanted, steep);
        int last = 0;
        while (last < found - 1 && (wanted -= exp2((row->ranked[last].logit - row->best) * steep)) > 0)
            last++;
        floor = MAX(floor, row->ranked[last].logit);
    }
    return floor;
}

/* The first index at which the running sum exceeds `*target`, or else the last that has any weight. */
static int index_past(const float *weights, int count, double *target) {
    int last = 0;
    for (int index = 0; index < count; index++) {
        if (weights[index] > 0 && *target < weights[last = index])
            break;
        *target -= weights[index];
    }
    return last;
}

static int pick_token(DrawRow *row) {
    if (!row->draw->temperature) {
        rank_tokens(row, 1, 0, 0);
        return row->ranked[0].token;
    }
    const float steep = steepness(row->draw->temperature), floor = least_kept(row, steep);
    const double total = total_weight(row, steep, floor);
    double target = MIN(row->draw->uniform, 1 - 1e-12) * total;
    const int first = index_past(row->bounds, row->panels, &target) * PANEL;
    float weights[PANEL];
    for (int lane = 0; lane < PANEL; lane += LANES)
        store(weights + lane, weights_at(row, first + lane, steep, floor, 0));
    return first + index_past(weights, PANEL, &target);
}

static int first_allowed(const DrawRow *row) {
    for (int panel = 0; panel < row->panels; panel++)
        if (row->states[panel] != BARRED)
            return panel * PANEL + __builtin_ctz(allowed(row->input, row->index, panel));
    return 0;
}

/* The stages. The panels that one asks for are computed before the next. */

INLINE bool has_screen(const DrawRow *row) { return row->input->head->screen.memory; }

static void request_all(DrawRow *row) {
    for (int panel = 0; panel < row->panels; panel++) {
        const bool any = allowed(row->input, row->index, panel);
        row->states[panel] = !any ? BARRED : has_screen(row) ? TO_SCREEN : TO_COMPUTE;
        row->peaks[panel] = -INFINITY;
    }
    row->has_requests = true;
}

static void lead_pick(DrawRow *row) {
    if (has_screen(row) && row->draw->token < 0)
        request_leaders(row, row->draw->temperature ? MAX(row->draw->top_k, 1) : 1);
}

static void rival_pick(DrawRow *row) {
    if (has_screen(row) && row->draw->token < 0)
        request_rivals(row, row->draw->top_k ? 0 : row->draw->temperature);
}

static void pick_and_lead_report(DrawRow *row) {
    RowDraw *draw = row->draw;
    if (draw->token < 0)
        draw->token = isfinite(row->best) ? pick_token(row) : first_allowed(row);
    if (has_screen(row) && draw->logprobs >= 0) {
        request_leaders(row, MAX(draw->logprobs, 1));
        if (draw->token / PANEL < row->panels)
            request_exact(row, draw->token / PANEL);
    }
}

static void rival_report(DrawRow *row) {
    if (has_screen(row) && row->draw->logprobs >= 0)
        request_rivals(row, 1);
}

static void report(DrawRow *row) {
    RowDraw *draw = row->draw;
    draw->logprob = isfinite(row->best) ? -INFINITY : NAN;
    if (draw->logprobs < 0 || !isfinite(row->best))
        return;
    const double log_total = row->best + log(total_weight(row, steepness(1), -INFINITY));
    if (draw->token / PANEL < row->panels && row->states[draw->token / PANEL] != BARRED)
        draw->logprob = row->logits[draw->token] - log_total;
    const int found = draw->logprobs ? rank_tokens(row, draw->logprobs, 0, 0) : 0;
    draw->top_count = MIN(found, draw->logprobs);
    for (int index = 0; index < draw->top_count; index++)
        row->ranked[index].logit -= log_total;
}

static void run_stage(const void *job, int index) {
    const Drawing *drawing = job;
    DrawRow *row = &drawing->rows[index];
    if (row->has_requests)
        receive_panels(row);
    drawing->stage(row);
}

/* Make each row's draw. There are at most MAX_RUN rows. */
EXPORT void head_draw(Pool *pool, const Head *head, const Question *question, const DrawScratch *scratch,
                      RowDraw *draws) {
    static Stage *const stages[] = {
        request_all, lead_pick, rival_pick, pick_and_lead_report, rival_report, report,
    };
    const HeadInput input = head_input(head, question);
    const size_t outputs = head->exact.outputs, panels = outputs / PANEL;
    DrawRow rows[MAX_RUN];
    for (int row = 0; row < question->count; row++)
        rows[row] = (DrawRow){
            .input = &input,
            .draw = &draws[row],
            .index = row,
            .panels = panels,
            .logits = scratch->logits + row * outputs,
            .ranked = scratch->ranked + row * outputs,
            .peaks = scratch->peaks + row * panels,
            .bounds = scratch->bounds + row * panels,
            .states = scratch->states + row * panels,
        };
    for (size_t stage = 0; stage < sizeof stages / sizeof *stages; stage++) {
        const Drawing drawing = {rows, question->count, stages[stage]};
        pool_run(pool, run_stage, &drawing, drawing.count);
        bool has_requests = false;
        for (int row = 0; row < drawing.count; row++)
            has_requests |= rows[row].has_requests;
        if (has_requests)
            pool_run(pool, compute_panel, &drawing, panels);
    }
}

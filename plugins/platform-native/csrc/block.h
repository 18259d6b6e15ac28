/* The two products of attention, between a tile of queries and a block of the cache. */
#pragma once

#include "model.h"

/* QUERIES are in a tile, and RUN in a task. */
#ifdef AMX
enum { QUERIES = 32, RUN = 256 };
#else
enum { QUERIES = LANES == 16 ? 12 : 6, RUN = 48 }; /* A tile's sums fill the registers. */
#endif

enum {
    BLOCK = 128,                    /* Positions. */
    BLOCK_PAGES = BLOCK / PAGE + 2, /* Those past the block are fetched early. */
    SPAN = MAX(PANEL, (int)PAGE),   /* Positions that are scored together. */
    LINE_SHORTS = CACHE_LINE / sizeof(int16_t),
};

typedef struct {
    Floats totals[QUERIES];    /* Of the weights so far, lane by lane. */
    float references[QUERIES]; /* A weight is 2^(score - reference). */
    float scales[QUERIES];     /* Of the queries, where they are integers. */
    int positions[QUERIES];
    int count;
    /* Room for QUERIES * padded numbers of the queries, and then the weighted sums mixed[QUERIES][padded]. */
    _Alignas(CACHE_LINE) float numbers[];
} Tile;

typedef struct {
    _Alignas(CACHE_LINE) float scores[QUERIES][BLOCK];
    /* Zero where no query looks, as a weight of zero would not hide a NaN that another sequence left there. */
    float key_scales[BLOCK], value_scales[BLOCK];
    int first, last;      /* The positions that any query of the task sees. */
    int base, begin, end; /* The block's first position. A tile's queries see base + begin..end-1 between them. */
    int head_size, padded;
    int terms;                      /* On AMX: how many bfloat16 add up to each number. */
    const Page *pages[BLOCK_PAGES]; /* Past the sequence's end, its last page stands in. */
    _Alignas(CACHE_LINE) uint8_t scratch[];
} Block;

INLINE float *mixed_of(Tile *tile, int query, int padded) { return tile->numbers + (QUERIES + query) * padded; }

size_t block_bytes(const Layer *layer);

/* From values[padded]. */
void tile_set_query(const Block *block, Tile *tile, int query, const float *values);

/* Call it when `pages` have changed. */
void block_open(Block *block);

/* Fill `scores`, in whole spans from `begin` to `end`. */
void block_score(Block *block, const Tile *tile);

/* Add the values to `mixed`, weighted by `scores`. */
void block_mix(Block *block, Tile *tile);

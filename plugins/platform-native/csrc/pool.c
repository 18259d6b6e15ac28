#include "pool.h"
#include "simd.h"

#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Counts of polls. A thread that has waited this long offers its core to others between polls. */
enum {
    IDLE_SPINS = 128,
    TASK_SPINS = 8192,  /* Outlasts a task: on a busy machine a core given away is gone for milliseconds. */
    IDLE_YIELDS = 1024, /* After these too, about the gap between two steps, an idle thread sleeps. */
};

typedef struct {
    /* Unclaimed tasks, as first << 32 | end. A claim keeps the job open, so the job is read after it. */
    alignas(CACHE_LINE) _Atomic uint64_t run;
    Pool *pool;
    pthread_t thread;
} Member;

struct Pool {
    int threads;
    Task *task;
    const void *job;
    void *argument;
    _Atomic(Errand *) unclaimed_errand;
    atomic_bool errand_open, closing;
    atomic_uint news; /* Counts jobs and errands. */
    atomic_int sleepers;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    alignas(CACHE_LINE) atomic_int unfinished;
    Member members[];
};

static _Thread_local int self;

int pool_thread(void) { return self; }
int pool_threads(const Pool *pool) { return pool->threads; }

static void relax(unsigned polls, unsigned spins) {
    if (polls < spins)
        spin();
    else
        sched_yield();
}

static void announce(Pool *pool) {
    pool->news++;
    if (pool->sleepers) {
        pthread_mutex_lock(&pool->lock);
        pthread_cond_broadcast(&pool->wake);
        pthread_mutex_unlock(&pool->lock);
    }
}

static void await_news(Pool *pool, unsigned seen) {
    for (unsigned polls = 0; polls < IDLE_SPINS + IDLE_YIELDS; polls++) {
        if (pool->news != seen)
            return;
        relax(polls, IDLE_SPINS);
    }
    pthread_mutex_lock(&pool->lock);
    pool->sleepers++;
    while (pool->news == seen)
        pthread_cond_wait(&pool->wake, &pool->lock);
    pool->sleepers--;
    pthread_mutex_unlock(&pool->lock);
}

static int claim(Member *member, bool from_front) {
    uint64_t run = member->run;
    for (;;) {
        const uint32_t first = run >> 32, end = (uint32_t)run;
        if (first == end)
            return -1;
        if (atomic_compare_exchange_weak(&member->run, &run, from_front ? run + (1ull << 32) : run - 1))
            return (int)(from_front ? first : end - 1);
    }
}

static void do_tasks(Pool *pool) {
    int done = 0;
    for (int offset = 0; offset < pool->threads; offset++) {
        Member *member = &pool->members[(self + offset) % pool->threads];
        for (int index; (index = claim(member, offset == 0)) >= 0; done++)
            pool->task(pool->job, index);
    }
    if (done)
        pool->unfinished -= done;
}

static void do_errand(Pool *pool) {
    Errand *errand = pool->unclaimed_errand ? atomic_exchange(&pool->unclaimed_errand, NULL) : NULL;
    if (errand) {
        errand(pool->argument);
        pool->errand_open = false;
        announce(pool);
    }
}

static void *work(void *argument) {
    Member *member = argument;
    Pool *pool = member->pool;
    self = (int)(member - pool->members);
    for (unsigned seen = pool->news; !pool->closing; seen = pool->news) {
        do_errand(pool);
        do_tasks(pool);
        await_news(pool, seen);
    }
    return NULL;
}

void pool_run(Pool *pool, Task *task, const void *job, int count) {
    if (count == 1) {
        task(job, 0);
        return;
    }
    pool->task = task;
    pool->job = job;
    pool->unfinished = count;
    for (int thread = 0; thread < pool->threads; thread++) {
        const uint64_t first = (uint64_t)count * thread / pool->threads;
        const uint64_t end = (uint64_t)count * (thread + 1) / pool->threads;
        atomic_store_explicit(&pool->members[thread].run, first << 32 | end, memory_order_release);
    }
    announce(pool);
    do_tasks(pool);
    for (unsigned polls = 0; pool->unfinished; polls++)
        relax(polls, TASK_SPINS);
}

void pool_start(Pool *pool, Errand *errand, void *argument) {
    pool->argument = argument;
    pool->errand_open = true;
    pool->unclaimed_errand = errand;
    announce(pool);
}

void pool_finish(Pool *pool) {
    do_errand(pool);
    for (unsigned seen = pool->news; pool->errand_open; seen = pool->news) {
        do_tasks(pool);
        await_news(pool, seen);
    }
}

Pool *pool_new(int threads) {
    const size_t size = sizeof(Pool) + threads * sizeof(Member);
    Pool *pool = aligned_alloc(CACHE_LINE, size);
    if (!pool)
        return NULL;
    memset(pool, 0, size);
    pool->threads = threads;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    for (int thread = 1; thread < threads; thread++) {
        Member *member = &pool->members[thread];
        member->pool = pool;
        if (pthread_create(&member->thread, NULL, work, member)) {
            member->pool = NULL;
            pool_free(pool);
            return NULL;
        }
    }
    return pool;
}

void pool_free(Pool *pool) {
    pool_finish(pool);
    pool->closing = true;
    announce(pool);
    for (int thread = 1; thread < pool->threads && pool->members[thread].pool; thread++)
        pthread_join(pool->members[thread].thread, NULL);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

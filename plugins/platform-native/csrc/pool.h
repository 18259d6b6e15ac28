/* A thread pool for tasks of a few microseconds, on cores that Python threads want too.
 *
 * Each thread works through its own run of consecutive tasks, so that it can prefetch, and then takes
 * from the far end of the others' runs. Nobody waits for a thread that holds no task.
 */
#pragma once

#include "export.h"

enum { CACHE_LINE = 64 };

typedef struct Pool Pool;
typedef void Task(const void *job, int index);
typedef void Errand(void *argument);

/* `threads` counts the caller. NULL if they cannot be started. */
EXPORT Pool *pool_new(int threads);
EXPORT void pool_free(Pool *pool);

/* Call task(job, 0..count-1) and return when all are done. One thread at a time may do this. */
void pool_run(Pool *pool, Task *task, const void *job, int count);

/* Hand a worker an errand, which may call `pool_run`, and return at once. */
void pool_start(Pool *pool, Errand *errand, void *argument);

/* Help with the errand, if there is one, until it is done. */
EXPORT void pool_finish(Pool *pool);

int pool_threads(const Pool *pool);

/* Which thread of its pool this is. The caller is 0. */
int pool_thread(void);

/* How the threads of one job wait for each other between its stages. */
#ifndef ISW_WAITING_H
#define ISW_WAITING_H

#include <sched.h>
#include <stdint.h>

/* Most waits are shorter than a task. On a busy machine, yielding at once would lose a time slice. */
static inline void wait_for(const int64_t *finished, int64_t tasks) {
    for (int64_t looks = 0; __atomic_load_n(finished, __ATOMIC_ACQUIRE) < tasks; looks++)
        if (looks > 1 << 19) sched_yield();
}

#endif

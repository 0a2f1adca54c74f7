/* With the one spare descriptor that stock CH3 needs, or a few more, a window is made. If it falls
 * back, the engine keeps nothing from its attempt. CASE_SHORT_RANK confines the shortage to a rank.
 * ranks: 4
 * routes: shm nic
 * fallback: allowed
 * also with: CASE_SHORT_RANK=2
 * stock: passes
 */
#include "process.h"

#include <sys/resource.h>

enum { LIMIT = 96, MOST_SPARE = 6 };

#ifdef MVAPICH2_VERSION
enum { FEWEST_SPARE = 2 }; /* its own collectives fail with fewer */
#else
enum { FEWEST_SPARE = 1 };
#endif

static void test(int spare)
{
    const char *only = getenv("CASE_SHORT_RANK");
    const bool is_short = !only || strtol(only, NULL, 10) == me;
    const struct holdings before = holdings_now();
    int taken[LIMIT];
    int count = 0;
    while (is_short && count < LIMIT && (taken[count] = open("/dev/null", O_RDONLY)) >= 0)
        count++;
    for (int i = 0; i < spare && count > 0; i++)
        close(taken[--count]);
    const bool hosts = use_any_window(4096);
    while (count > 0)
        close(taken[--count]);
    /* A strict NIC that was opened keeps its own segment. */
    if (hosts && (is_short || !variable_is("CH3RMA_TRANSPORT", "verbs")))
        check_nothing_more_is_held(&before);
}

int main(void)
{
    begin(4, MPI_THREAD_SINGLE);
    skip_under_sanitizers();
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}))
        give_up("cannot limit descriptors");
    for (int spare = FEWEST_SPARE; spare <= MOST_SPARE; spare++)
        test(spare);
    return end();
}

/* Under ulimit -v, a window that stock CH3 makes with room to spare is made, by the engine or by a
 * fall back that leaves nothing behind. It can be made again once it has been freed.
 * ranks: 4
 * routes: shm
 * fallback: allowed
 * stock: passes
 */
#include "process.h"

#include <sys/resource.h>

enum { PART_MIB = 260 };

int main(void)
{
    static const long spare_mib[] = {16, 200, 800};
    struct rlimit limit;
    begin(4, MPI_THREAD_SINGLE);
    skip_under_sanitizers();
    const long needed_mib = address_space_mib() + (long)ranks * PART_MIB;
    if (getrlimit(RLIMIT_AS, &limit))
        give_up("cannot read the limit");
    for (int i = 0; i < LENGTH(spare_mib); i++) {
        const struct holdings before = holdings_now();
        limit.rlim_cur = (rlim_t)(needed_mib + spare_mib[i]) * MIB;
        if (setrlimit(RLIMIT_AS, &limit))
            give_up("cannot limit the address space");
        if (use_any_window((MPI_Aint)PART_MIB * MIB))
            check_nothing_more_is_held(&before);
    }
    return end();
}

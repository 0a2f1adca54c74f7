/* The NIC's atomics wait for each other, to keep their order, unless accumulate_ordering is none.
 * ranks: 2
 * routes: nic
 * setting: STRICT_NIC_ATOMICS=hca
 */
#include "case.h"

#include <dlfcn.h>

enum { BURST = 16 };

static uint64_t fenced_requests(void)
{
    uint64_t (*count)(const char *) = NULL;
    *(void **)&count = dlsym(RTLD_DEFAULT, "strict_nic_count");
    if (count == NULL)
        give_up("this needs the strict NIC");
    return count("fenced");
}

static void draw_tickets(const struct window *window, bool ordered)
{
    const long one = 1;
    long tickets[BURST];
    unsigned drawn = 0;
    MPI_Win_lock(MPI_LOCK_SHARED, 1, MPI_MODE_NOCHECK, window->win);
    const long first = add_to_word(window, 1, 0, 0);
    const uint64_t before = fenced_requests();
    for (int k = 0; k < BURST; k++)
        MPI_Fetch_and_op(&one, &tickets[k], MPI_LONG, 1, 0, MPI_SUM, window->win);
    MPI_Win_flush_local(1, window->win);
    const long fenced = (long)(fenced_requests() - before);
    MPI_Win_unlock(1, window->win);
    for (int k = 0; k < BURST; k++) {
        const long ticket = tickets[k] - first;
        CHECK(ordered ? ticket == k : ticket >= 0 && ticket < BURST, "draw %d got %ld", k, ticket);
        drawn |= 1U << (ticket & (BURST - 1));
    }
    CHECK(drawn == (1U << BURST) - 1, "a ticket was drawn twice");
    CHECK(ordered ? fenced >= BURST - 1 : fenced == 0, "%ld atomics were fenced", fenced);
}

int main(void)
{
    static const char *const orderings[] = {"none", "rar,raw,war,waw", "none", "raw"};
    MPI_Info info;
    begin(2, MPI_THREAD_SINGLE);
    MPI_Info_create(&info);
    MPI_Info_set(info, "acc_single_intrinsic", "true");
    MPI_Info_set(info, "accumulate_ordering", orderings[0]);
    struct window window = window_untouched(CREATE, sizeof(long), info, WORLD);
    for (int k = 0; k < LENGTH(orderings); k++) {
        MPI_Info_set(info, "accumulate_ordering", orderings[k]);
        if (k > 0)
            MPI_Win_set_info(window.win, info);
        if (me == 0)
            draw_tickets(&window, strcmp(orderings[k], "none") != 0);
        MPI_Barrier(WORLD);
    }
    MPI_Info_free(&info);
    window_close(&window);
    return end();
}

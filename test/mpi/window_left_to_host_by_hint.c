/* ch3rma_enable=false gives one window to the host, silently and even under CH3RMA_REQUIRE.
 * One rank's wish is enough.
 * ranks: 2
 */
#include "case.h"

/* MPICH 4.0 with ch4 misplaces windows whose sizes are no multiple of 16. */
enum { BYTES = 16 };

static bool engine_takes(const char *value)
{
    char transport[TRANSPORT_BYTES];
    int *word;
    int found;
    MPI_Info info;
    MPI_Win win;
    MPI_Info_create(&info);
    MPI_Info_set(info, "ch3rma_enable", value);
    MPI_Win_allocate(BYTES, sizeof *word, info, WORLD, &word, &win);
    MPI_Info_free(&info);
    MPI_Win_fence(0, win);
    MPI_Put(&me, 1, MPI_INT, 1 - me, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    CHECK(*word == 1 - me, "the word is %d", *word);
    MPI_Win_get_info(win, &info);
    MPI_Info_get(info, "ch3rma_transport", TRANSPORT_BYTES - 1, transport, &found);
    MPI_Info_free(&info);
    MPI_Win_free(&win);
    return found;
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    CHECK(!engine_takes(me == 1 ? "false" : "true"), "one rank's false was ignored at first");
    CHECK(!engine_takes("false"), "false was ignored");
    CHECK(engine_takes("true"), "the refusal outlived its window");
    CHECK(!engine_takes("No"), "No was ignored");
    CHECK(engine_takes("perhaps"), "a senseless value was obeyed");
    CHECK(!engine_takes(me == 0 ? "false" : "true"), "one rank's false was ignored later");
    CHECK(engine_takes("true"), "one rank's refusal outlived its window");
    return end();
}

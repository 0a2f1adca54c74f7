/* An epoch's end must not overtake its data, nor one fence's signal the last one's, on a network
 * that holds many writes back while later ones land.
 * ranks: 2
 * routes: nic
 * setting: STRICT_NIC_ORDER=relaxed
 * setting: STRICT_NIC_MISCHIEF=50
 */
#include "case.h"

enum { EPOCHS = 300, FENCES = 2000, WORDS = 4, APART = 8 };

static void put_or_check(const struct window *window, MPI_Group other, long epoch)
{
    if (me == 0) {
        MPI_Win_start(other, 0, window->win);
        for (int word = 0; word < WORDS; word++)
            put_word(window, 1, word * APART, &epoch);
        MPI_Win_complete(window->win);
        return;
    }
    MPI_Win_post(other, 0, window->win);
    MPI_Win_wait(window->win);
    for (int word = 0; word < WORDS * APART; word += APART)
        CHECK(((long *)window->memory)[word] == epoch, "epoch %ld ended before its data", epoch);
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    struct window window = window_open(CREATE, sizeof(long) * WORDS * APART);
    MPI_Group other = group_of(1, &(int){1 - me});
    for (long epoch = 1; epoch <= EPOCHS; epoch++)
        put_or_check(&window, other, epoch);
    begin_patience("a fence's flag was overwritten by an earlier one");
    for (int fence = 0; fence < FENCES; fence++)
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window.win);
    end_patience();
    MPI_Group_free(&other);
    window_close(&window);
    return end();
}

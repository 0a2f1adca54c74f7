/* Get-accumulates with indexed types of up to thousands of short blocks, which travel as lists. The
 * blocks of a dynamic window are attached one by one in half of the rounds, without their gaps.
 * ranks: 2
 * also with: CH3RMA_SHARE_PAGES=no CH3RMA_CHECKS=strict
 */
#include "case.h"
#include "unit/seeded.h"

enum { MOST_BLOCKS = 3000, LONGEST = 5, WORDS = MOST_BLOCKS * 3 * LONGEST, ROUNDS = 8 };

static int lengths[MOST_BLOCKS], indices[MOST_BLOCKS];
static long model[WORDS], terms[WORDS], fetched[WORDS];

/* Both ranks draw the same. */
static int draw_blocks(struct seeded *random, int count, int longest)
{
    int words = 0;
    for (int k = 0, end = 0; k < count; end = indices[k] + lengths[k], k++) {
        indices[k] = end + (int)seeded_between(random, 1, 2L * LONGEST - 1);
        lengths[k] = (int)seeded_between(random, 1, longest);
        words += lengths[k];
    }
    return words;
}

static void attach_blocks(const struct window *window, int count, bool attaches)
{
    long *own = window->memory;
    if (attaches)
        MPI_Win_detach(window->win, own);
    for (int k = 0; k < count; k++)
        attaches ? MPI_Win_attach(window->win, own + indices[k], lengths[k] * (MPI_Aint)sizeof *own)
                 : MPI_Win_detach(window->win, own + indices[k]);
    if (!attaches)
        MPI_Win_attach(window->win, own, sizeof model);
}

static void test(enum flavor flavor)
{
    struct seeded random = {flavor};
    struct window window = window_open(flavor, sizeof model);
    memset(model, 0, sizeof model);
    MPI_Win_lock_all(0, window.win);
    for (int round = 0; round < ROUNDS; round++) {
        const int count = (int)seeded_between(&random, 10, round % 4 < 2 ? 300 : MOST_BLOCKS);
        const int words = draw_blocks(&random, count, round % 3 == 0 ? 1 : LONGEST);
        const bool has_gaps = flavor == DYNAMIC && round % 2 != 0;
        MPI_Datatype type;
        MPI_Type_indexed(count, lengths, indices, MPI_LONG, &type);
        MPI_Type_commit(&type);
        for (int k = 0; k < words; k++)
            terms[k] = (long)seeded_between(&random, 1, 1000);
        if (has_gaps)
            attach_blocks(&window, count, true);
        MPI_Barrier(WORLD);
        MPI_Get_accumulate(terms, words, MPI_LONG, fetched, words, MPI_LONG, 1 - me,
                           at(&window, 1 - me, 0), 1, type, MPI_SUM, window.win);
        MPI_Type_free(&type);
        settle(window.win);
        for (int k = 0, word = 0; k < count; k++)
            for (long *old = &model[indices[k]]; old < &model[indices[k] + lengths[k]]; word++) {
                CHECK(fetched[word] == *old, "round %d fetched a wrong word %d", round, word);
                *old++ += terms[word];
            }
        CHECK(!memcmp(model, window.memory, sizeof model), "round %d left wrong words", round);
        if (has_gaps)
            attach_blocks(&window, count, false);
    }
    MPI_Win_unlock_all(window.win);
    window_close(&window);
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}

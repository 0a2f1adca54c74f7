/* Races whose order the model cannot know. What each rank sees is checked against what every order
 * has in common; the ledger's final value is the model's. */
#include "failure.h"
#include "run.h"

#include <string.h>

static uint64_t raises_of(const struct ledger *ledger, const uint64_t *words, int index)
{
    return words[index] - ((const uint64_t *)ledger->initial)[index];
}

/* Under a lock, every word has been raised equally often. */
static void check_whole(const struct ledger *ledger, const uint64_t *words)
{
    uint64_t first = raises_of(ledger, words, 0);
    for (int i = 0; i < ledger->words; i++)
        if (first > (uint64_t)ledger->raises || raises_of(ledger, words, i) != first)
            fail("under a lock, word 0 of the ledger is up by %ld and word %d by %ld", (long)first,
                 i, (long)raises_of(ledger, words, i));
}

static void raise_words(const struct ledger *ledger, uint64_t *words)
{
    for (int i = 0; i < ledger->words; i++)
        words[i]++;
}

static void visit_own(const struct window *window, const struct step *step)
{
    uint64_t *words = (uint64_t *)(window->base + step->ledger->offset);
    check_whole(step->ledger, words);
    if (step->visit >= READ_AND_RAISE)
        raise_words(step->ledger, words);
}

static void visit_through_mpi(const struct window *window, const struct step *step, uint64_t *words)
{
    const struct ledger *ledger = step->ledger;
    int count = ledger->words;
    int target = ledger->target;
    MPI_Aint where = displacement_of(window, target, ledger->offset);
    if (step->visit == RAISE) {
        memset(words, 0, count * sizeof *words);
        raise_words(ledger, words);
        MPI_Accumulate(words, count, MPI_UINT64_T, target, where, count, MPI_UINT64_T, MPI_SUM,
                       window->win);
        return;
    }
    MPI_Get(words, count, MPI_UINT64_T, target, where, count, MPI_UINT64_T, window->win);
    if (step->visit == READ_AND_RAISE) {
        (step->polling ? MPI_Win_flush_local : MPI_Win_flush)(target, window->win);
        check_whole(ledger, words);
        raise_words(ledger, words);
        MPI_Put(words, count, MPI_UINT64_T, target, where, count, MPI_UINT64_T, window->win);
    }
}

void visit_ledger(struct window *window, const struct step *step)
{
    const struct ledger *ledger = step->ledger;
    struct memory copy = memory_take(HEAP, ledger->words * sizeof(uint64_t));
    int lock_type = step->visit == READ_SHARED ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE;
    for (int i = 0; i < step->count; i++) {
        bool direct = ledger->target == window->self && i % 2 == 0;
        if (step->visit == READ_UNDER_LOCK_ALL)
            MPI_Win_lock_all(0, window->win);
        else
            MPI_Win_lock(lock_type, ledger->target, 0, window->win);
        if (direct)
            visit_own(window, step);
        else
            visit_through_mpi(window, step, (uint64_t *)copy.base);
        if (step->visit == READ_UNDER_LOCK_ALL)
            MPI_Win_unlock_all(window->win);
        else
            MPI_Win_unlock(ledger->target, window->win);
        if (!direct && step->visit < READ_AND_RAISE)
            check_whole(ledger, (uint64_t *)copy.base);
    }
    memory_return(&copy);
}

static void swap_in_next(const struct window *window, const struct ledger *ledger, uint64_t *found)
{
    uint64_t guess;
    *found = *(const uint64_t *)ledger->initial;
    do {
        guess = *found;
        uint64_t next = guess + 1;
        MPI_Compare_and_swap(&next, &guess, found, MPI_UINT64_T, ledger->target,
                             displacement_of(window, ledger->target, ledger->offset), window->win);
        MPI_Win_flush(ledger->target, window->win);
    } while (*found != guess);
}

static void raise_atomically(const struct window *window, const struct step *step,
                             const uint64_t *ones, uint64_t *found)
{
    int count = step->ledger->words;
    int target = step->ledger->target;
    MPI_Aint where = displacement_of(window, target, step->ledger->offset);
    MPI_Datatype word = MPI_UINT64_T;
    if (step->call == ACCUMULATE)
        MPI_Accumulate(ones, count, word, target, where, count, word, MPI_SUM, window->win);
    else if (step->call == GET_ACCUMULATE)
        MPI_Get_accumulate(ones, count, word, found, count, word, target, where, count, word,
                           MPI_SUM, window->win);
    else if (step->call == FETCH_AND_OP)
        MPI_Fetch_and_op(ones, found, word, target, where, MPI_SUM, window->win);
    else
        swap_in_next(window, step->ledger, found);
}

/* The ticket is the earlier value of the last word. One rank's tickets rise, if order was asked
 * for. */
static void note_tickets(struct window *window, const struct step *step, const uint64_t *found)
{
    const struct ledger *ledger = step->ledger;
    uint64_t lowest = 0;
    for (int i = 0; i < step->count; i++) {
        uint64_t ticket = raises_of(ledger, found + (size_t)i * ledger->words, ledger->words - 1);
        if (ticket < lowest || ticket >= (uint64_t)ledger->raises)
            fail("ticket %ld is not from %ld to %d", (long)ticket, (long)lowest,
                 ledger->raises - 1);
        window->tickets[ticket]++;
        lowest = window->plan->unordered ? 0 : ticket + 1;
    }
}

void draw_tickets(struct window *window, const struct step *step)
{
    size_t bytes = step->ledger->words * sizeof(uint64_t);
    struct memory ones = memory_take(HEAP, bytes);
    struct memory found = memory_take(HEAP, bytes * step->count);
    memset(ones.base, 0, bytes);
    raise_words(step->ledger, (uint64_t *)ones.base);
    MPI_Win_lock(MPI_LOCK_SHARED, step->ledger->target, 0, window->win);
    for (int i = 0; i < step->count; i++)
        raise_atomically(window, step, (uint64_t *)ones.base, (uint64_t *)(found.base + i * bytes));
    MPI_Win_unlock(step->ledger->target, window->win);
    if (step->call != ACCUMULATE)
        note_tickets(window, step, (uint64_t *)found.base);
    memory_return(&ones);
    memory_return(&found);
}

void check_tickets(struct window *window, const struct step *step)
{
    unsigned char drawn[MOST_TICKETS];
    MPI_Allreduce(window->tickets, drawn, MOST_TICKETS, MPI_UNSIGNED_CHAR, MPI_SUM, window->comm);
    for (int i = 0; i < step->ledger->raises; i++)
        if (drawn[i] > 1)
            fail("ticket %d was drawn %d times", i, drawn[i]);
    memset(window->tickets, 0, sizeof window->tickets);
}

/* Operations issued before the target's post take effect after it, in order, and not before. Up to
 * 32,768 of them return without the post, so the target may wait for a message sent behind them;
 * past that bound the caller waits for the post and nothing is lost.
 * ranks: 3
 */
#include "case.h"

enum { BOUND = 32768, MOST = BOUND + 100, COUNTER = MOST, INITIAL = 1000000 };
enum { ORIGIN = 0, HEAD_START_MICROSECONDS = 30000 };
enum kind { PUT, GET, ADD, KINDS };

static long values[MOST];

static void issue(const struct window *window, int target, int count)
{
    static const long one = 1;
    MPI_Datatype word;
    MPI_Type_contiguous(1, MPI_LONG, &word);
    MPI_Type_commit(&word);
    for (int i = 0; i < count; i++) {
        values[i] = -i;
        if (i % KINDS == PUT)
            MPI_Put(&values[i], 1, word, target, at(window, target, i * sizeof(long)), 1, word,
                    window->win);
        else if (i % KINDS == GET)
            get_word(window, target, i, &values[i]);
        else
            MPI_Fetch_and_op(&one, &values[i], MPI_LONG, target,
                             at(window, target, COUNTER * sizeof(long)), MPI_SUM, window->win);
    }
    MPI_Type_free(&word);
}

static void access_early(const struct window *window, int target, int count)
{
    MPI_Group targets = group_of(1, &target);
    MPI_Win_start(targets, 0, window->win);
    MPI_Group_free(&targets);
    issue(window, target, count);
    if (count <= BOUND)
        tell(target);
    MPI_Win_complete(window->win);
    for (int i = 0; i < count; i++) {
        const long wanted[KINDS] = {-i, INITIAL + i, INITIAL + COUNTER + i / KINDS};
        CHECK(values[i] == wanted[i % KINDS], "operation %d of %d gave %ld", i, count, values[i]);
    }
}

/* The stores just before the post would overwrite whatever came early. */
static void post_late(const struct window *window, int count)
{
    long *words = window->memory;
    MPI_Group origins = group_of(1, (int[]){ORIGIN});
    if (count <= BOUND) {
        begin_patience("an operation waits for the post");
        hear(ORIGIN);
        end_patience();
    }
    usleep(HEAD_START_MICROSECONDS);
    for (int i = 0; i <= COUNTER; i++)
        words[i] = INITIAL + i;
    MPI_Win_post(origins, 0, window->win);
    MPI_Group_free(&origins);
    MPI_Win_wait(window->win);
    for (int i = 0; i < count; i++)
        CHECK(words[i] == (i % KINDS == PUT ? -i : INITIAL + i), "word %d is %ld", i, words[i]);
    CHECK(words[COUNTER] == INITIAL + COUNTER + count / KINDS, "the counter is %ld",
          words[COUNTER]);
}

static void test(enum flavor flavor)
{
    static const int counts[] = {0, 5, BOUND, MOST};
    if (flavor == CREATE_OVER_ALLOC_MEM)
        return; /* it would only repeat the created window, at length */
    struct window window = window_open(flavor, (COUNTER + 1) * sizeof(long));
    for (int i = 0; i < LENGTH(counts); i++) {
        int target = 1 + (i + (int)flavor) % (ranks - 1);
        if (me == ORIGIN)
            access_early(&window, target, counts[i]);
        else if (me == target)
            post_late(&window, counts[i]);
    }
    window_close(&window);
}

int main(void)
{
    begin(3, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}

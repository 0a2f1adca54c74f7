/* Large puts and gets round a ring, completed in each way that MPI has. Every word is compared at
 * the first moment that it must be right, from the end, since that is where further rails work. */
#include "mpi/case.h"

enum { WORDS = 1 << 17, BYTES = WORDS * sizeof(long) };
enum way { FLUSH, UNLOCK, PSCW, FENCE, WAYS };

static long *buffer; /* on the heap, where its registration is cached */
static int next, previous;
static long round_number;

static long word_of(int rank, int index)
{
    return (round_number * MAX_RANKS + rank) * WORDS + index;
}

static void expect(const long *words, int writer, const char *what)
{
    int index = WORDS - 1;
    while (index > 0 && words[index] == word_of(writer, index))
        index--;
    CHECK(words[index] == word_of(writer, index), "%s of round %ld has a wrong word at %d", what,
          round_number, index);
}

static void put(const struct window *window)
{
    for (int i = 0; i < WORDS; i++)
        buffer[i] = word_of(me, i);
    MPI_Put(buffer, WORDS, MPI_LONG, next, at(window, next, 0), WORDS, MPI_LONG, window->win);
}

static void put_passively(const struct window *window, enum way way)
{
    acquire(way == FLUSH ? ALL : SHARED, next, 0, window->win);
    put(window);
    if (way == FLUSH)
        MPI_Win_flush(next, window->win);
    else
        MPI_Win_unlock(next, window->win);
    buffer[WORDS - 1] = -1;
    MPI_Barrier(WORLD);
    if (way == UNLOCK)
        MPI_Win_lock_all(0, window->win);
    MPI_Win_sync(window->win);
    expect(window->memory, previous, "a passive put");
    MPI_Win_unlock_all(window->win);
}

/* One origin at a time: a target that also put would wait for its own shares, and its origin's
 * would arrive meanwhile even if nothing held the flag back. */
static void put_by_pscw(const struct window *window)
{
    MPI_Group origin = group_of(1, &previous);
    MPI_Group target = group_of(1, &next);
    for (int turn = 0; turn < ranks; turn++) {
        if (turn == me) {
            MPI_Win_start(target, 0, window->win);
            put(window);
            MPI_Win_complete(window->win);
        } else if (turn == previous) {
            MPI_Win_post(origin, 0, window->win);
            MPI_Win_wait(window->win);
            expect(window->memory, previous, "an active put");
        }
    }
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
}

static void put_by_fence(const struct window *window)
{
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window->win);
    put(window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    expect(window->memory, previous, "an active put");
}

static void get_back(const struct window *window)
{
    MPI_Request request;
    memset(buffer, 0, BYTES);
    MPI_Win_lock_all(0, window->win);
    MPI_Rget(buffer, WORDS, MPI_LONG, next, at(window, next, 0), WORDS, MPI_LONG, window->win,
             &request);
    /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it does not know MPI_Rget */
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect(buffer, me, "a get");
    MPI_Win_unlock_all(window->win);
}

/* A rail gets no share until its first READ has come back, which takes a while on a late one. */
static void open_connection(void)
{
    enum { PAUSE_MICROSECONDS = 50000 };
    long word = 0;
    struct window window = window_open(CREATE, sizeof word);
    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window.win);
    get_word(&window, next, 0, &word);
    MPI_Win_unlock(next, window.win);
    (void)usleep(PAUSE_MICROSECONDS);
    window_close(&window);
}

static int rounds;

static void test(enum flavor flavor)
{
    struct window window = window_open(flavor, BYTES);
    for (int round = 0; round < rounds * WAYS; round++, round_number++) {
        const enum way way = (enum way)(round % WAYS);
        if (way == PSCW)
            put_by_pscw(&window);
        else if (way == FENCE)
            put_by_fence(&window);
        else
            put_passively(&window, way);
        MPI_Barrier(WORLD);
        get_back(&window);
        MPI_Barrier(WORLD);
    }
    window_close(&window);
}

/* The argument says how often to go through all ways. */
int main(int count, char **arguments)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &me);
    MPI_Comm_size(WORLD, &ranks);
    if (count != 2 || ranks > MAX_RANKS)
        give_up("usage: stripes ROUNDS, on at most 4 ranks");
    rounds = (int)strtol(arguments[1], NULL, 10);
    next = (me + 1) % ranks;
    previous = (me + ranks - 1) % ranks;
    buffer = zeroed(BYTES);
    open_connection();
    for_each_flavor(test);
    free(buffer);
    return end();
}

/* What the tests of isolation share: ranks 0 and 1 work on windows of their own, which must not
 * depend on rank 2. */
#ifndef CH3RMA_TEST_PAIR_H
#define CH3RMA_TEST_PAIR_H

#include "wrong.h"

enum { OUTSIDER = 2, PAIR_WORDS = 20000 };

/* Collective. The outsider gets one of its own. The caller frees it. */
static inline MPI_Comm pair_comm(void)
{
    MPI_Comm pair;
    MPI_Comm_split(WORLD, me == OUTSIDER, me, &pair);
    return pair;
}

/* A large put and an addition, which leave the round's number in word 0 of the peer. */
static inline void update_peer(const struct window *window, long round)
{
    static long words[PAIR_WORDS];
    static const long one = 1;
    const int peer = 1 - me;
    words[PAIR_WORDS - 1] = round;
    CHECK_ACCEPTED(MPI_Put(words, PAIR_WORDS, MPI_LONG, peer, at(window, peer, sizeof(long)),
                           PAIR_WORDS, MPI_LONG, window->win));
    CHECK_ACCEPTED(MPI_Accumulate(&one, 1, MPI_LONG, peer, at(window, peer, 0), 1, MPI_LONG,
                                  MPI_SUM, window->win));
}

static inline void check_round(const struct window *window, MPI_Comm pair, long round)
{
    if (errors)
        give_up("a call on the pair's window failed");
    MPI_Barrier(pair);
    CHECK(own_word(window, 0) == round && own_word(window, PAIR_WORDS) == round,
          "the data of round %ld is lost", round);
    MPI_Barrier(pair);
}

static inline struct window pair_window(MPI_Comm pair, enum flavor flavor)
{
    struct window window = window_on(pair, flavor, (PAIR_WORDS + 1) * sizeof(long));
    MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
    return window;
}

/* Collective over the pair: every kind of epoch, flush and close, and then the window is freed. */
static inline void use_and_free(struct window *window, MPI_Comm pair)
{
    const int peer = 1 - me;
    MPI_Win win = window->win;
    CHECK_ACCEPTED(MPI_Win_lock_all(0, win));
    update_peer(window, 1);
    CHECK_ACCEPTED(MPI_Win_flush_local_all(win));
    CHECK_ACCEPTED(MPI_Win_flush_all(win));
    CHECK_ACCEPTED(MPI_Win_unlock_all(win));
    check_round(window, pair, 1);

    CHECK_ACCEPTED(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, peer, 0, win));
    update_peer(window, 2);
    CHECK_ACCEPTED(MPI_Win_flush(peer, win));
    CHECK_ACCEPTED(MPI_Win_unlock(peer, win));
    check_round(window, pair, 2);

    CHECK_ACCEPTED(MPI_Win_fence(0, win));
    update_peer(window, 3);
    CHECK_ACCEPTED(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    check_round(window, pair, 3);

    MPI_Group group = group_of(1, &peer);
    CHECK_ACCEPTED(MPI_Win_post(group, 0, win));
    CHECK_ACCEPTED(MPI_Win_start(group, 0, win));
    update_peer(window, 4);
    CHECK_ACCEPTED(MPI_Win_complete(win));
    CHECK_ACCEPTED(MPI_Win_wait(win));
    MPI_Group_free(&group);
    check_round(window, pair, 4);
    window_close_on(pair, window);
}

#endif

/* On a dynamic window, a transfer that is not wholly inside attached memory is MPI_ERR_RMA_RANGE,
 * from the call or from the next flush or close, and moves nothing. Wrong attaches and detaches are
 * refused.
 * ranks: 3
 * setting: CH3RMA_CHECKS=strict
 * also with: CH3RMA_CHECKS=auto
 */
#include "wrong.h"

/* A block of memory holds two attached regions, with a gap before, between and behind them. */
enum { REGION = 300000, GAP = 4096, SECOND = 2 * GAP + REGION, BLOCK = SECOND + REGION + GAP };
enum { REGION_WORDS = REGION / 8, UNTOUCHED_RESULT = 0x77 };

static char *block;
static MPI_Aint blocks[MAX_RANKS];

static MPI_Aint in_block(int rank, MPI_Aint offset)
{
    return MPI_Aint_add(blocks[rank], offset);
}

/* Only the target may be able to tell. Results are marked, since the target holds zeros. */
static void check_unattached(const struct transfer *transfer, enum call calls)
{
    size_t result_bytes = transfer->count * sizeof(long);
    for (enum call call = 0; call < calls; call++) {
        memset(result_buffer, UNTOUCHED_RESULT, result_bytes);
        int code = attempt(call, transfer);
        if (code == MPI_SUCCESS)
            code = MPI_Win_flush(transfer->rank, transfer->win);
        CHECK_REFUSED(code, MPI_ERR_RMA_RANGE, "target %d", transfer->rank);
        CHECK_ACCEPTED(MPI_Win_flush(transfer->rank, transfer->win));
        CHECK(!memchr(result_buffer, 0, result_bytes), "%s of %d words wrote a result",
              call_name(call), transfer->count);
        memset(result_buffer, 0, result_bytes);
    }
}

static void check_words(MPI_Win win, int rank, MPI_Aint offset, int words)
{
    struct transfer transfer = longs(win, rank, in_block(rank, offset), words);
    check_unattached(&transfer, words == 1 ? CALLS : FETCH_AND_OP);
}

/* Every second word, with the last one in the gap. */
static void check_strided(MPI_Win win, int rank, int words)
{
    struct transfer transfer =
        longs(win, rank, in_block(rank, GAP + REGION - 16 * (words - 1)), words);
    MPI_Type_vector(words, 1, 2, MPI_LONG, &transfer.target_type);
    MPI_Type_commit(&transfer.target_type);
    transfer.target_count = 1;
    check_unattached(&transfer, FETCH_AND_OP);
    MPI_Type_free(&transfer.target_type);
}

static void reach_outside(MPI_Win win, int rank)
{
    check_words(win, rank, 0, 1);
    check_words(win, rank, GAP + REGION, 1);
    check_words(win, rank, GAP + REGION - 4, 1);
    check_words(win, rank, GAP - 8, 2);
    check_words(win, rank, GAP + REGION - 8, 2);
    check_words(win, rank, GAP + REGION - 8 * 2999, 3000);
    check_words(win, rank, GAP + 8, REGION_WORDS);
    check_words(win, rank, GAP, (SECOND + REGION - GAP) / 8); /* both ends are attached */
    check_strided(win, rank, 3);
    check_strided(win, rank, 9000);
    struct transfer null_address = longs(win, rank, 0, 1);
    check_unattached(&null_address, CALLS);
}

/* A large transfer first, so that the origin has learnt whatever it keeps about the region. */
static void reach_after_detach(MPI_Win win, int rank)
{
    struct transfer whole = longs(win, rank, in_block(rank, SECOND), REGION_WORDS);
    CHECK_ACCEPTED(attempt(GET, &whole));
    settle(win);
    CHECK_ACCEPTED(MPI_Win_detach(win, block + SECOND));
    MPI_Barrier(WORLD);
    check_words(win, rank, SECOND, REGION_WORDS);
    check_words(win, rank, SECOND, 1);
}

static void check_first_error(int from_call, int from_close, const char *close, int rank)
{
    if (from_call != MPI_SUCCESS)
        CHECK_REFUSED(from_call, MPI_ERR_RMA_RANGE, "MPI_Put|target %d", rank);
    else
        CHECK_REFUSED(from_close, MPI_ERR_RMA_RANGE, "%s|target %d", close, rank);
}

/* A close that reports such an error has still closed its epoch. */
static void report_at_close(MPI_Win win, int next, int previous)
{
    struct transfer stray = longs(win, next, in_block(next, 0), 1);
    CHECK_ACCEPTED(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win));
    int code = attempt(PUT, &stray);
    check_first_error(code, MPI_Win_unlock(next, win), "MPI_Win_unlock", next);

    CHECK_ACCEPTED(MPI_Win_lock_all(0, win));
    code = attempt(PUT, &stray);
    check_first_error(code, MPI_Win_unlock_all(win), "MPI_Win_unlock_all", next);
    MPI_Barrier(WORLD);

    MPI_Group origins = group_of(1, &previous);
    MPI_Group targets = group_of(1, &next);
    CHECK_ACCEPTED(MPI_Win_post(origins, 0, win));
    CHECK_ACCEPTED(MPI_Win_start(targets, 0, win));
    code = attempt(PUT, &stray);
    check_first_error(code, MPI_Win_complete(win), "MPI_Win_complete", next);
    CHECK_ACCEPTED(MPI_Win_wait(win));
    MPI_Group_free(&origins);
    MPI_Group_free(&targets);

    CHECK_ACCEPTED(MPI_Win_fence(0, win));
    code = attempt(PUT, &stray);
    check_first_error(code, MPI_Win_fence(MPI_MODE_NOSUCCEED, win), "MPI_Win_fence", next);
}

static void attach_wrongly(MPI_Win win)
{
    CHECK_REFUSED(MPI_Win_attach(win, block + GAP, REGION), MPI_ERR_RMA_ATTACH, "MPI_Win_attach");
    CHECK_REFUSED(MPI_Win_attach(win, block, GAP + 1), MPI_ERR_RMA_ATTACH, "MPI_Win_attach");
    CHECK_REFUSED(MPI_Win_attach(win, block, BLOCK), MPI_ERR_RMA_ATTACH, "MPI_Win_attach");
    CHECK_REFUSED(MPI_Win_detach(win, block + GAP + 8), MPI_ERR_RMA_ATTACH, "MPI_Win_detach");
}

static void test_other_flavor(enum flavor flavor)
{
    if (flavor == DYNAMIC)
        return;
    struct window window = forgiving_window(flavor, 8);
    CHECK_REFUSED(MPI_Win_attach(window.win, block, GAP), MPI_ERR_RMA_FLAVOR, "MPI_Win_attach");
    CHECK_REFUSED(MPI_Win_detach(window.win, block), MPI_ERR_RMA_FLAVOR, "MPI_Win_detach");
    check_untouched_and_usable(&window, 8);
}

int main(void)
{
    begin(3, MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN); /* for MPI_Wait */
    struct window window = forgiving_window(DYNAMIC, 8);
    block = zeroed(BLOCK);
    CHECK_ACCEPTED(MPI_Win_attach(window.win, block + GAP, REGION));
    CHECK_ACCEPTED(MPI_Win_attach(window.win, block + SECOND, REGION));
    attach_wrongly(window.win);
    share_address(block, blocks);

    int next = (me + 1) % ranks;
    MPI_Win_lock_all(0, window.win);
    reach_outside(window.win, me);
    reach_outside(window.win, next);
    reach_after_detach(window.win, next);
    CHECK_ACCEPTED(MPI_Win_unlock_all(window.win));
    MPI_Barrier(WORLD);
    report_at_close(window.win, next, (me + ranks - 1) % ranks);

    CHECK_ACCEPTED(MPI_Win_detach(window.win, block + GAP));
    check_untouched_and_usable(&window, 8);
    CHECK(all_zero(block, BLOCK), "a wrong call wrote to the attached memory or beside it");
    for_each_flavor(test_other_flavor);
    free(block);
    return end();
}

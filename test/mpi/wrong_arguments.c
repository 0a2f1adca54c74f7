/* Sizes or elements that do not match, an operation that does not fit its type, and a bad rank,
 * lock type, assertion or group are each refused with their own class, and change nothing.
 * ranks: 3
 * setting: CH3RMA_CHECKS=strict
 * also with: CH3RMA_CHECKS=auto
 */
#include "wrong.h"

enum { BYTES = 4096 };

/* As in a send and a receive, the side that is read may not be the longer one. */
static void mismatched_sizes(const struct window *window, int rank)
{
    struct transfer transfer = longs(window->win, rank, at(window, rank, 0), 5);
    for (enum call call = 0; call < FETCH_AND_OP; call++) {
        transfer.target_count = call == GET || call == RGET ? 7 : 3;
        CHECK_REFUSED(attempt(call, &transfer), MPI_ERR_TYPE, "%s|target %d|40|%d", call_name(call),
                      rank, 8 * transfer.target_count);
    }
    CHECK_REFUSED(MPI_Get_accumulate(source_buffer, 5, MPI_LONG, result_buffer, 3, MPI_LONG, rank,
                                     transfer.displacement, 5, MPI_LONG, MPI_SUM, window->win),
                  MPI_ERR_TYPE, "MPI_Get_accumulate|target %d|24|40", rank);
}

static void receiving_side_of_no_bytes(const struct window *window, int rank)
{
    for (enum call call = 0; call <= RACCUMULATE; call++) {
        const bool reads = call == GET || call == RGET;
        struct transfer transfer = longs(window->win, rank, at(window, rank, 0), reads ? 0 : 1);
        transfer.target_count = reads ? 1 : 0;
        CHECK_REFUSED(attempt(call, &transfer), MPI_ERR_TYPE, "%s|target %d", call_name(call),
                      rank);
    }
}

static void mismatched_elements(const struct window *window, int rank)
{
    MPI_Datatype mixed;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8},
                           (MPI_Datatype[]){MPI_LONG, MPI_DOUBLE}, &mixed);
    MPI_Type_commit(&mixed);
    const MPI_Datatype pairs[][2] = {{MPI_LONG, MPI_DOUBLE}, {MPI_INT, MPI_FLOAT}, {mixed, mixed}};
    struct transfer transfer = longs(window->win, rank, at(window, rank, 0), 1);
    for (int i = 0; i < LENGTH(pairs); i++) {
        transfer.type = pairs[i][0];
        transfer.target_type = pairs[i][1];
        for (enum call call = ACCUMULATE; call < FETCH_AND_OP; call++)
            CHECK_REFUSED(attempt(call, &transfer), MPI_ERR_TYPE, "%s|target %d", call_name(call),
                          rank);
    }
    CHECK_REFUSED(attempt(FETCH_AND_OP, &transfer), MPI_ERR_TYPE, "MPI_Fetch_and_op");
    transfer.type = MPI_DOUBLE;
    CHECK_REFUSED(attempt(COMPARE_AND_SWAP, &transfer), MPI_ERR_TYPE, "MPI_Compare_and_swap");
    MPI_Type_free(&mixed);
}

static void unfit_operations(const struct window *window, int rank)
{
    const struct {
        MPI_Op op;
        MPI_Datatype type;
        const char *name;
    } unfit[] = {
        {MPI_BXOR, MPI_DOUBLE, "MPI_BXOR"},   {MPI_MAXLOC, MPI_LONG, "MPI_MAXLOC"},
        {MPI_SUM, MPI_DOUBLE_INT, "MPI_SUM"}, {MPI_MAX, MPI_C_DOUBLE_COMPLEX, "MPI_MAX"},
        {MPI_PROD, MPI_C_BOOL, "MPI_PROD"},
    };
    struct transfer transfer = longs(window->win, rank, at(window, rank, 0), 1);
    for (int i = 0; i < LENGTH(unfit); i++) {
        transfer.op = unfit[i].op;
        transfer.type = transfer.target_type = unfit[i].type;
        for (enum call call = ACCUMULATE; call <= FETCH_AND_OP; call++)
            CHECK_REFUSED(attempt(call, &transfer), MPI_ERR_OP, "%s|target %d|%s", call_name(call),
                          rank, unfit[i].name);
    }
    transfer.op = MPI_NO_OP;
    CHECK_REFUSED(attempt(ACCUMULATE, &transfer), MPI_ERR_OP, "MPI_Accumulate");
}

static void bad_rank_or_count(const struct window *window)
{
    struct transfer far_rank = longs(window->win, 77, 0, 1);
    struct transfer first_bad_rank = longs(window->win, ranks, 0, 1);
    struct transfer negative_rank = longs(window->win, -77, 0, 1);
    struct transfer negative_count = longs(window->win, 0, at(window, 0, 0), -5);
    for (enum call call = 0; call < CALLS; call++) {
        CHECK_REFUSED(attempt(call, &far_rank), MPI_ERR_RANK, "%s|77", call_name(call));
        CHECK_REFUSED(attempt(call, &first_bad_rank), MPI_ERR_RANK, "%s", call_name(call));
        CHECK_REFUSED(attempt(call, &negative_rank), MPI_ERR_RANK, "%s|-77", call_name(call));
        if (call < FETCH_AND_OP)
            CHECK_REFUSED(attempt(call, &negative_count), MPI_ERR_COUNT, "%s|-5", call_name(call));
    }
    CHECK_REFUSED(MPI_Win_flush(77, window->win), MPI_ERR_RANK, "MPI_Win_flush|77");
    CHECK_REFUSED(MPI_Win_flush_local(77, window->win), MPI_ERR_RANK, "MPI_Win_flush_local|77");
}

/* Hosts differ in the class that their bindings give this. */
static void check_bad_assertion(int code)
{
    int found_class;
    MPI_Error_class(code, &found_class);
    CHECK(found_class == MPI_ERR_ASSERT || found_class == MPI_ERR_ARG, "class %d", found_class);
}

static void bad_synchronisation(MPI_Win win)
{
    CHECK_REFUSED(MPI_Win_lock(4321, 1, 0, win), MPI_ERR_LOCKTYPE, "MPI_Win_lock|4321");
    CHECK_REFUSED(MPI_Win_lock(MPI_LOCK_SHARED, 77, 0, win), MPI_ERR_RANK, "MPI_Win_lock|77");
    CHECK_REFUSED(MPI_Win_unlock(77, win), MPI_ERR_RANK, "MPI_Win_unlock|77");
    check_bad_assertion(MPI_Win_lock(MPI_LOCK_SHARED, 1, MPI_MODE_NOPUT, win));
    check_bad_assertion(MPI_Win_lock_all(MPI_MODE_NOPUT, win));
    check_bad_assertion(MPI_Win_fence(MPI_MODE_NOCHECK, win));
    check_bad_assertion(MPI_Win_start(MPI_GROUP_EMPTY, MPI_MODE_NOPUT, win));
    check_bad_assertion(MPI_Win_post(MPI_GROUP_EMPTY, MPI_MODE_NOSUCCEED, win));
}

static void test(enum flavor flavor)
{
    struct window window = forgiving_window(flavor, BYTES);
    bad_synchronisation(window.win);
    CHECK_ACCEPTED(MPI_Win_lock_all(0, window.win));
    for (int rank = 0; rank < ranks; rank++) {
        mismatched_sizes(&window, rank);
        receiving_side_of_no_bytes(&window, rank);
        mismatched_elements(&window, rank);
        unfit_operations(&window, rank);
    }
    bad_rank_or_count(&window);
    CHECK_ACCEPTED(MPI_Win_unlock_all(window.win));
    check_untouched_and_usable(&window, BYTES);
}

/* The refused calls must not count as a post or a start for the members that are inside. */
static void test_group_with_outsider(void)
{
    MPI_Comm pair;
    MPI_Comm_split(WORLD, me < 2, me, &pair);
    struct window window = window_on(pair, ALLOCATE, sizeof(long));
    MPI_Group everyone = group_of(3, (int[]){0, 1, 2});
    MPI_Group insiders;
    MPI_Win_get_group(window.win, &insiders);
    MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
    CHECK_REFUSED(MPI_Win_post(everyone, 0, window.win), MPI_ERR_GROUP, "MPI_Win_post");
    CHECK_REFUSED(MPI_Win_start(everyone, 0, window.win), MPI_ERR_GROUP, "MPI_Win_start");
    long value = 5;
    CHECK_ACCEPTED(MPI_Win_post(insiders, 0, window.win));
    CHECK_ACCEPTED(MPI_Win_start(insiders, 0, window.win));
    put_word(&window, me == 0, 0, &value);
    CHECK_ACCEPTED(MPI_Win_complete(window.win));
    CHECK_ACCEPTED(MPI_Win_wait(window.win));
    CHECK(*(long *)window.memory == value, "the window no longer works");
    MPI_Group_free(&everyone);
    MPI_Group_free(&insiders);
    window_close(&window);
    MPI_Comm_free(&pair);
}

int main(void)
{
    begin(3, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    test_group_with_outsider();
    return end();
}

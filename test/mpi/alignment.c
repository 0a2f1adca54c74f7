/* Memory that MPI allocates is aligned for any type, whatever sizes the other ranks ask for; the
 * parts of a shared window are contiguous unless a hint says otherwise; and transfers need no
 * alignment at either end.
 * ranks: 3
 */
#include "case.h"

#include <stddef.h>

enum { DOUBLES = 70, SHIFTS = 9 };

static bool suits_any_type(const void *memory)
{
    return (uintptr_t)memory % _Alignof(max_align_t) == 0;
}

static void test_allocations(MPI_Aint bytes)
{
    void *memory;
    MPI_Win win;
    MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &memory, &win);
    check_transport(win);
    CHECK(suits_any_type(memory), "a window of %ld bytes is at %p", (long)bytes, memory);
    MPI_Win_free(&win);
    MPI_Alloc_mem(bytes, MPI_INFO_NULL, &memory);
    CHECK(suits_any_type(memory), "%ld allocated bytes are at %p", (long)bytes, memory);
    MPI_Free_mem(memory);
}

static MPI_Aint shared_bytes(int rank)
{
    return 3 + 2 * rank;
}

static void test_shared(MPI_Comm node, bool contiguous)
{
    int self;
    int members;
    char *mine;
    char *previous_end = NULL;
    MPI_Win win;
    MPI_Info info;
    MPI_Comm_rank(node, &self);
    MPI_Comm_size(node, &members);
    MPI_Info_create(&info);
    MPI_Info_set(info, "alloc_shared_noncontig", contiguous ? "false" : "true");
    MPI_Win_allocate_shared(shared_bytes(self), 1, info, node, &mine, &win);
    MPI_Info_free(&info);
    MPI_Win_lock_all(0, win);
    memset(mine, self + 1, shared_bytes(self));
    settle(win);
    for (int rank = 0; rank < members; rank++) {
        MPI_Aint bytes;
        int unit;
        char *part;
        MPI_Win_shared_query(win, rank, &bytes, &unit, &part);
        CHECK(bytes == shared_bytes(rank) && unit == 1, "part %d has %ld bytes", rank, (long)bytes);
        CHECK(part[0] == rank + 1 && part[bytes - 1] == rank + 1, "part %d holds %d", rank,
              part[0]);
        CHECK(contiguous && rank ? part == previous_end : suits_any_type(part), "part %d is at %p",
              rank, (void *)part);
        previous_end = part + bytes;
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

static void move_unaligned(const struct window *window, int rank, int shift)
{
    double values[DOUBLES];
    char source[sizeof values + SHIFTS];
    char result[sizeof values + SHIFTS];
    char *from = source + SHIFTS - shift;
    MPI_Aint to = at(window, rank, shift);
    for (int i = 0; i < DOUBLES; i++)
        values[i] = i + shift;
    memcpy(from, values, sizeof values);
    MPI_Put(from, DOUBLES, MPI_DOUBLE, rank, to, DOUBLES, MPI_DOUBLE, window->win);
    MPI_Win_flush(rank, window->win);
    MPI_Accumulate(from, DOUBLES, MPI_DOUBLE, rank, to, DOUBLES, MPI_DOUBLE, MPI_SUM, window->win);
    MPI_Get_accumulate(NULL, 0, MPI_DOUBLE, result + 1, DOUBLES, MPI_DOUBLE, rank, to, DOUBLES,
                       MPI_DOUBLE, MPI_NO_OP, window->win);
    MPI_Win_flush(rank, window->win);
    memcpy(values, result + 1, sizeof values);
    for (int i = 0; i < DOUBLES; i++)
        CHECK(values[i] == 2 * (i + shift), "shifted by %d, element %d is %g", shift, i, values[i]);
}

static void test_unaligned(enum flavor flavor)
{
    struct window window = window_open(flavor, DOUBLES * sizeof(double) + SHIFTS);
    MPI_Win_lock_all(0, window.win);
    for (int shift = 0; shift < SHIFTS; shift++)
        move_unaligned(&window, (me + 1) % ranks, shift);
    MPI_Win_unlock_all(window.win);
    window_close(&window);
}

int main(void)
{
    static const MPI_Aint sizes[] = {1, 7, 24, 4097, 100001};
    MPI_Comm node;
    begin(3, MPI_THREAD_SINGLE);
    for (int i = 0; i < LENGTH(sizes); i++)
        test_allocations(sizes[i] + me);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    test_shared(node, true);
    test_shared(node, false);
    MPI_Comm_free(&node);
    for_each_flavor(test_unaligned);
    return end();
}

/* The shared heap: blocks are aligned and disjoint, and large ones go back to the system. */
#include "run_cases.h"
#include "seeded.h"
#include "shm/arena.h"

#include <sys/stat.h>

enum { SLOTS = 64, STEPS = 4000, MEBIBYTE = 1 << 20 };

static void open_arena(void)
{
    ck_assert_int_eq(ch3rma_arena_open(1), CH3RMA_OK);
}

static struct ch3rma_block *allocate(uint64_t bytes, uint64_t alignment)
{
    struct ch3rma_block *block = NULL;
    ck_assert_int_eq(ch3rma_arena_allocate(bytes, alignment, &block), CH3RMA_OK);
    return block;
}

static uint64_t resident_bytes(void)
{
    struct stat file;
    ck_assert_int_eq(fstat(ch3rma_arena.descriptor, &file), 0);
    return (uint64_t)file.st_blocks * 512;
}

START_TEST(live_blocks_are_aligned_and_disjoint)
{
    struct ch3rma_block *blocks[SLOTS] = {0};
    uint64_t sizes[SLOTS] = {0};
    struct seeded random = {(uint64_t)_i};
    for (int step = 0; step < STEPS; step++) {
        const int64_t slot = seeded_between(&random, 0, SLOTS - 1);
        const uint64_t alignment = UINT64_C(1) << seeded_between(&random, 0, 17);
        if (blocks[slot] != NULL)
            ch3rma_arena_free(blocks[slot]);
        sizes[slot] = 1 + seeded_next(&random) % (UINT64_C(1) << seeded_between(&random, 0, 23));
        const struct ch3rma_block *block = blocks[slot] = allocate(sizes[slot], alignment);
        bool sound =
            (uintptr_t)block->start % ch3rma_max(alignment, CH3RMA_CACHE_LINE) == 0 &&
            ch3rma_segment_offset(&ch3rma_arena, block->start, sizes[slot]) == block->offset;
        for (int other = 0; other < SLOTS; other++)
            sound &= other == slot || blocks[other] == NULL ||
                     blocks[other]->offset + sizes[other] <= block->offset ||
                     block->offset + sizes[slot] <= blocks[other]->offset;
        ck_assert_msg(sound, "seed %d, step %d", _i, step);
    }
    for (int slot = 0; slot < SLOTS; slot++)
        if (blocks[slot] != NULL)
            ch3rma_arena_free(blocks[slot]);
}
END_TEST

START_TEST(a_neighbour_sees_the_same_bytes_at_the_same_offset)
{
    struct ch3rma_block *block = allocate(UINT64_C(100) * MEBIBYTE, 0);
    struct ch3rma_segment view;
    char *seen = NULL;
    block->start[5] = 'x';
    ck_assert_int_eq(ch3rma_segment_open(&view, &ch3rma_arena.name), CH3RMA_OK);
    ck_assert_int_eq(ch3rma_segment_locate(&view, block->offset, &seen), CH3RMA_OK);
    ck_assert(seen != block->start && seen[5] == 'x');
    ch3rma_segment_close(&view);
    ch3rma_arena_free(block);
}
END_TEST

START_TEST(another_file_under_the_same_name_is_refused)
{
    struct ch3rma_segment_name name = ch3rma_arena.name;
    struct ch3rma_segment view;
    name.inode++;
    ck_assert_int_eq(ch3rma_segment_open(&view, &name), CH3RMA_ERR_OTHER);
}
END_TEST

START_TEST(private_memory_has_no_offset)
{
    struct ch3rma_block *block = allocate(1, 0);
    ck_assert_uint_ne(ch3rma_segment_offset(&ch3rma_arena, block->start, 1), 0);
    ck_assert_uint_eq(ch3rma_segment_offset(&ch3rma_arena, block, 1), 0);
    ch3rma_arena_free(block);
}
END_TEST

START_TEST(more_than_the_machine_has_is_refused)
{
    struct ch3rma_block *block = NULL;
    ck_assert_int_eq(ch3rma_arena_allocate(UINT64_C(1) << 43, 0, &block), CH3RMA_ERR_NO_MEM);
    ck_assert_int_eq(ch3rma_arena_allocate(UINT64_MAX, 0, &block), CH3RMA_ERR_NO_MEM);
}
END_TEST

START_TEST(a_large_block_goes_back_to_the_system)
{
    const uint64_t bytes = UINT64_C(8) * MEBIBYTE;
    struct ch3rma_block *block = allocate(bytes, 0);
    memset(block->start, 1, bytes);
    ck_assert_uint_ge(resident_bytes(), bytes);
    ch3rma_arena_free(block);
    ck_assert_uint_lt(resident_bytes(), bytes);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("arena");
    tcase_add_checked_fixture(cases, open_arena, ch3rma_arena_close);
    tcase_add_loop_test(cases, live_blocks_are_aligned_and_disjoint, 0, 3);
    tcase_add_test(cases, a_neighbour_sees_the_same_bytes_at_the_same_offset);
    tcase_add_test(cases, another_file_under_the_same_name_is_refused);
    tcase_add_test(cases, private_memory_has_no_offset);
    tcase_add_test(cases, more_than_the_machine_has_is_refused);
    if (getenv("MADVISE_IS_IGNORED") == NULL)
        tcase_add_test(cases, a_large_block_goes_back_to_the_system);
    return run_cases("arena", cases);
}

/* Window memory: blocks are aligned, disjoint and zero, carry nothing of their last user's, and go
 * back to the system only with the host's knowledge. */
#include "run_cases.h"
#include "seeded.h"
#include "shm/block.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SLOTS = 64, STEPS = 2000, MEBIBYTE = 1 << 20, MANY = 256 };

static struct ch3rma_heap heap;
static struct ch3rma_block blocks[MANY];
static bool told[MANY]; /* the host has heard that this block's pages change */

static void invalidate(const void *start, size_t bytes)
{
    for (int k = 0; k < MANY; k++)
        told[k] |= (uintptr_t)blocks[k].start - (uintptr_t)start < bytes;
}

static void open_heap(void)
{
    ck_assert_int_eq(ch3rma_heap_open(&heap, CH3RMA_FILE_ALIGNMENT, invalidate), CH3RMA_OK);
}

static void close_heap(void)
{
    ch3rma_heap_close(&heap, false);
}

static struct ch3rma_block allocate(uint64_t bytes, uint64_t alignment, enum ch3rma_sharing sharing)
{
    struct ch3rma_block block;
    ck_assert_int_eq(ch3rma_block_allocate(&heap, bytes, alignment, sharing, &block), CH3RMA_OK);
    return block;
}

/* Leaves the caller's record of it as it was. */
static void release(struct ch3rma_block block)
{
    ch3rma_block_release(&heap, &block);
}

static bool holds_only(const struct ch3rma_block *block, char byte)
{
    return block->start[0] == byte && memcmp(block->start, block->start + 1, block->bytes - 1) == 0;
}

static uint64_t resident_bytes(void)
{
    struct stat file;
    ck_assert_int_eq(fstat(heap.segment.name.descriptor, &file), 0);
    return (uint64_t)file.st_blocks * 512;
}

START_TEST(blocks_are_aligned_disjoint_and_zero)
{
    struct seeded random = {(uint64_t)_i};
    for (int step = 0; step < STEPS; step++) {
        const int64_t slot = seeded_between(&random, 0, SLOTS - 1);
        const char mark = (char)(1 + slot);
        struct ch3rma_block *block = &blocks[slot];
        bool sound = block->start == NULL || holds_only(block, mark);
        ch3rma_block_release(&heap, block);
        const uint64_t alignment = UINT64_C(1) << seeded_between(&random, 0, 14);
        const uint64_t most = UINT64_C(1) << seeded_between(&random, 0, 18);
        *block = allocate(1 + seeded_next(&random) % most, alignment,
                          step % 8 == 0 ? CH3RMA_SHARE_NOT : CH3RMA_SHARE);
        sound &= (uintptr_t)block->start % ch3rma_max(alignment, CH3RMA_CACHE_LINE) == 0 &&
                 holds_only(block, 0);
        ck_assert_msg(sound, "seed %d, step %d", _i, step);
        memset(block->start, mark, block->bytes);
    }
    for (int slot = 0; slot < SLOTS; slot++)
        ch3rma_block_release(&heap, &blocks[slot]);
}
END_TEST

static const uint64_t SIZES[] = {1, CH3RMA_HEAP_BLOCK_BYTES, CH3RMA_HEAP_BLOCK_BYTES + 1,
                                 UINT64_C(100) * MEBIBYTE};

START_TEST(a_neighbour_sees_the_same_bytes)
{
    struct ch3rma_block block = allocate(SIZES[_i], 0, CH3RMA_SHARE);
    struct ch3rma_segment owner = {0};
    struct ch3rma_block view;
    block.start[SIZES[_i] - 1] = 'x';
    ck_assert_int_eq(ch3rma_segment_open(&owner, &heap.segment.name), CH3RMA_OK);
    ck_assert_int_eq(ch3rma_block_map(&owner, block.name, block.bytes, 0, &view), CH3RMA_OK);
    ck_assert(view.start != block.start && view.start[SIZES[_i] - 1] == 'x');
    release(view);
    release(block);
    ch3rma_segment_close(&owner, false);
}
END_TEST

START_TEST(another_file_under_the_same_name_is_refused)
{
    struct ch3rma_segment_name name = heap.segment.name;
    struct ch3rma_segment view = {0};
    name.inode++;
    ck_assert_int_ne(ch3rma_segment_open(&view, &name), CH3RMA_OK);
    ck_assert_ptr_null(view.header);
}
END_TEST

START_TEST(more_than_the_address_space_is_refused)
{
    const enum ch3rma_sharing sharing = _i == 0 ? CH3RMA_SHARE : CH3RMA_SHARE_NOT;
    struct ch3rma_block block;
    ck_assert_int_eq(ch3rma_block_allocate(&heap, UINT64_MAX, 0, sharing, &block),
                     CH3RMA_ERR_NO_MEM);
    ck_assert_int_eq(ch3rma_block_allocate(&heap, 1, UINT64_C(1) << 63, sharing, &block),
                     CH3RMA_ERR_NO_MEM);
}
END_TEST

/* The kernel reports a read-only page to read(), where a store would crash. */
START_TEST(pages_that_were_made_read_only_come_back_writable)
{
    const int zeros = open("/dev/zero", O_RDONLY);
    const size_t bytes = (size_t)getpagesize();
    const char *first = NULL;
    int reuses = 0;
    for (int round = 0; round < MANY; round++) {
        const struct ch3rma_block block = allocate(bytes, 0, CH3RMA_SHARE);
        ck_assert_int_eq(read(zeros, block.start, bytes), (ssize_t)bytes);
        ck_assert_int_eq(mprotect(block.start, bytes, PROT_READ), 0);
        reuses += block.start == first;
        first = round == 0 ? block.start : first;
        release(block);
    }
    ck_assert_int_gt(reuses, 0);
    ck_assert_int_eq(close(zeros), 0);
}
END_TEST

START_TEST(idle_pages_go_back_and_the_host_is_told)
{
    for (int k = 0; k < MANY; k++) {
        blocks[k] = allocate(CH3RMA_HEAP_BLOCK_BYTES, 0, CH3RMA_SHARE);
        memset(blocks[k].start, 1, blocks[k].bytes);
    }
    ck_assert_uint_ge(resident_bytes(), (uint64_t)MANY * CH3RMA_HEAP_BLOCK_BYTES);
    for (int k = 0; k < MANY; k++)
        release(blocks[k]);
    ck_assert_uint_lt(resident_bytes(), (uint64_t)MANY * CH3RMA_HEAP_BLOCK_BYTES / 4);
    for (int k = 0; k < MANY; k++)
        ck_assert_msg(told[k] || blocks[k].start[0] == 1, "block %d changed unannounced", k);
}
END_TEST

START_TEST(the_host_is_told_before_a_mapping_goes)
{
    blocks[0] = allocate(MEBIBYTE, 0, CH3RMA_SHARE);
    release(blocks[0]);
    ck_assert(told[0]);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("block");
    tcase_add_checked_fixture(cases, open_heap, close_heap);
    tcase_add_loop_test(cases, blocks_are_aligned_disjoint_and_zero, 0, 3);
    tcase_add_loop_test(cases, a_neighbour_sees_the_same_bytes, 0, sizeof SIZES / sizeof *SIZES);
    tcase_add_test(cases, another_file_under_the_same_name_is_refused);
    tcase_add_loop_test(cases, more_than_the_address_space_is_refused, 0, 2);
    tcase_add_test(cases, pages_that_were_made_read_only_come_back_writable);
    tcase_add_test(cases, the_host_is_told_before_a_mapping_goes);
    if (getenv("MADVISE_IS_IGNORED") == NULL)
        tcase_add_test(cases, idle_pages_go_back_and_the_host_is_told);
    return run_cases("block", cases);
}

/* Even under CH3RMA_CHECKS=loose, an address that the target could not itself use is
 * MPI_ERR_RMA_RANGE and never a crash: unmapped, protected, past the end of a mapped file, or
 * read-only for a write. So is a range that only ends in such memory.
 * ranks: 3
 * setting: CH3RMA_CHECKS=loose
 * also with: CH3RMA_CMA=no
 * also with: CH3RMA_CHECKS=auto
 * tolerated: maybe
 */
#include "completions.h"
#include "wrong.h"

#include <sys/mman.h>

/* The block's first page is the window's. Each wild area follows a usable one of the same size. */
enum { AREA = 1 << 18, AREA_WORDS = AREA / 8 };
enum wild { UNMAPPED, PROTECTED, PAST_END_OF_FILE, READ_ONLY, WILDS };
enum { BLOCK = 2 * AREA * WILDS, STATED_BYTES = 64 };

static MPI_Aint offset_of(enum wild wild)
{
    return (2 * (MPI_Aint)wild + 1) * AREA;
}

static char *make_block(void)
{
    /* Far from where the kernel puts new mappings, so that none fills its hole. */
    void *const apart = (void *)((uintptr_t)1 << 46);
    char *block = mmap(apart, BLOCK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const int empty_file = memfd_create("empty", 0);
    if (block == MAP_FAILED || empty_file < 0 ||
        mprotect(block + offset_of(PROTECTED), AREA, PROT_NONE) ||
        mprotect(block + offset_of(READ_ONLY), AREA, PROT_READ) ||
        mmap(block + offset_of(PAST_END_OF_FILE), AREA, PROT_READ | PROT_WRITE,
             MAP_SHARED | MAP_FIXED, empty_file, 0) == MAP_FAILED)
        give_up("cannot lay out the memory");
    close(empty_file);
    return block;
}

static void check_wild(const struct transfer *transfer, bool readable)
{
    for (enum call call = 0; call < (transfer->count == 1 ? CALLS : FETCH_AND_OP); call++) {
        if (readable && (call == GET || call == RGET))
            continue;
        int code = attempt(call, transfer);
        if (code == MPI_SUCCESS)
            code = MPI_Win_flush(transfer->rank, transfer->win);
        CHECK(class_of(code) == MPI_ERR_RMA_RANGE, "%s of %d words at rank %d gave class %d",
              call_name(call), transfer->count, transfer->rank, class_of(code));
        CHECK_ACCEPTED(MPI_Win_flush(transfer->rank, transfer->win));
    }
}

static void reach_area(MPI_Win win, int rank, MPI_Aint first, bool readable)
{
    const struct transfer transfers[] = {longs(win, rank, first, 1), longs(win, rank, first - 8, 2),
                                         longs(win, rank, first - AREA + 8, AREA_WORDS)};
    for (int i = 0; i < LENGTH(transfers); i++)
        check_wild(&transfers[i], readable);
    struct transfer strided = longs(win, rank, first - 32, 3);
    MPI_Type_vector(3, 1, 2, MPI_LONG, &strided.target_type);
    MPI_Type_commit(&strided.target_type);
    strided.target_count = 1;
    check_wild(&strided, readable);
    MPI_Type_free(&strided.target_type);
}

static void test(bool dynamic)
{
    static const char *const names[WILDS] = {"unmapped", "protected", "past the end of a file",
                                             "read-only"};
    char *block = make_block();
    MPI_Aint blocks[MAX_RANKS] = {0};
    MPI_Win win;
    if (dynamic) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
        MPI_Win_attach(win, block, STATED_BYTES);
        share_address(block, blocks);
    } else {
        MPI_Win_create(block, STATED_BYTES, 1, MPI_INFO_NULL, WORLD, &win);
    }
    check_transport(win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    munmap(block + offset_of(UNMAPPED), (size_t)sysconf(_SC_PAGESIZE));
    MPI_Barrier(WORLD);
    for (int step = 0; step < 2; step++) {
        const int rank = (me + step) % ranks;
        for (enum wild wild = 0; wild < WILDS; wild++) {
            stage = names[wild];
            reach_area(win, rank, MPI_Aint_add(blocks[rank], offset_of(wild)), wild == READ_ONLY);
        }
        stage = "outside the address space";
        const struct transfer far = longs(win, rank, (MPI_Aint)1 << 62, 1);
        const struct transfer null = longs(win, rank, 0, 1);
        check_wild(&far, false);
        if (dynamic)
            check_wild(&null, false);
        settle(win);
    }
    const struct transfer good = longs(win, (me + 1) % ranks, blocks[(me + 1) % ranks], 1);
    CHECK_ACCEPTED(attempt(PUT, &good));
    settle(win);
    CHECK(block[0] == SOURCE_BYTE, "the window no longer works");
    CHECK(all_zero(block + offset_of(READ_ONLY), AREA), "read-only memory was written");
    CHECK_ACCEPTED(MPI_Win_unlock_all(win));
    CHECK_ACCEPTED(MPI_Win_free(&win));
    CHECK(munmap(block, BLOCK) == 0, "cannot unmap the block");
}

int main(void)
{
    begin(3, MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN); /* for MPI_Wait */
    memset(source_buffer, SOURCE_BYTE, sizeof source_buffer);
    test(true);
    test(false);
    return end();
}

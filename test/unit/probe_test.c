/* The probe that keeps a wild address from crashing its target. */
#include "run_cases.h"
#include "util/probe.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { WRITABLE, READ_ONLY, FORBIDDEN, WRITABLE_TOO, UNMAPPED, PAGES };
static const struct ch3rma_stride ONE = {.count = 1};

static char *pages;
static uint64_t page_bytes;

static uint64_t at(int page)
{
    return (uintptr_t)pages + (uint64_t)page * page_bytes;
}

static void map_pages(void)
{
    page_bytes = (uint64_t)getpagesize();
    pages =
        mmap(NULL, PAGES * page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(pages, MAP_FAILED);
    memset(pages, 'x', PAGES * page_bytes);
    ck_assert_int_eq(mprotect(pages + READ_ONLY * page_bytes, page_bytes, PROT_READ), 0);
    ck_assert_int_eq(mprotect(pages + FORBIDDEN * page_bytes, page_bytes, PROT_NONE), 0);
    ck_assert_int_eq(munmap(pages + UNMAPPED * page_bytes, page_bytes), 0);
}

START_TEST(each_page_allows_what_its_protection_does)
{
    const bool writable = _i == WRITABLE || _i == WRITABLE_TOO;
    const bool writes = ch3rma_probe(at(_i) + 3, 1, ONE, true);
    const bool reads = ch3rma_probe(at(_i) + 3, 1, ONE, false);
    ck_assert(writes == writable && reads == (writable || _i == READ_ONLY));
    ck_assert(!reads || memcmp(pages + (size_t)_i * page_bytes, "xxxxxxxx", 8) == 0);
}
END_TEST

START_TEST(every_byte_of_every_block_counts_and_no_gap_does)
{
    const int64_t far = (int64_t)(at(WRITABLE_TOO) - at(WRITABLE));
    ck_assert(ch3rma_probe(at(WRITABLE), page_bytes, ONE, true));
    ck_assert(!ch3rma_probe(at(WRITABLE), page_bytes + 1, ONE, true));
    ck_assert(ch3rma_probe(at(WRITABLE), 8, (struct ch3rma_stride){2, far}, true));
    ck_assert(ch3rma_probe(at(WRITABLE_TOO), 8, (struct ch3rma_stride){2, -far}, true));
    ck_assert(!ch3rma_probe(at(WRITABLE), 8, (struct ch3rma_stride){3, far / 2}, true));
}
END_TEST

START_TEST(wild_numbers_are_refused)
{
    ck_assert(!ch3rma_probe(0, 1, ONE, false));
    ck_assert(!ch3rma_probe(UINT64_MAX - 7, 4, ONE, false));
    ck_assert(!ch3rma_probe(at(WRITABLE), UINT64_MAX, ONE, false));
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("probe");
    tcase_add_checked_fixture(cases, map_pages, NULL);
    tcase_add_loop_test(cases, each_page_allows_what_its_protection_does, 0, PAGES);
    tcase_add_test(cases, every_byte_of_every_block_counts_and_no_gap_does);
    tcase_add_test(cases, wild_numbers_are_refused);
    return run_cases("probe", cases);
}

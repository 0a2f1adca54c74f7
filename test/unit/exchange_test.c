/* The exchange of rows in jobs too large to start, as one of their ranks sees it. */
#include "ch3/rma/comm.h"
#include "run_cases.h"

enum { WORDS = 3 };

static struct {
    int rank, size;
    int gathered; /* ranks whose rows the host has delivered */
    int visited;
    size_t most_words;
} job;

/* Some are negative, and one is the least value. */
static int64_t word_of(int rank, size_t index)
{
    return index == 1 && rank % 2 ? INT64_MIN : (int64_t)(rank * WORDS + (int)index) - 1000;
}

ch3rma_status ch3rma_gravest_status(struct ch3rma_host_comm *host, int rank, ch3rma_status mine)
{
    (void)host, (void)rank;
    return mine;
}

ch3rma_status ch3rma_host_allgather(struct ch3rma_host_comm *comm, const void *mine, void *all,
                                    size_t bytes_each)
{
    (void)comm;
    for (size_t k = 0; k < (size_t)job.size * WORDS; k++)
        ((int64_t *)all)[k] = word_of((int)(k / WORDS), k % WORDS);
    memcpy((char *)all + (size_t)job.rank * bytes_each, mine, bytes_each);
    job.most_words = (size_t)job.size * WORDS;
    return CH3RMA_OK;
}

/* The other ranks give their own words, and the least value for everybody else's. */
ch3rma_status ch3rma_host_maximum(struct ch3rma_host_comm *comm, int64_t *values, size_t count)
{
    (void)comm;
    for (size_t k = 0; k < count; k++) {
        const int rank = job.gathered + (int)(k / WORDS);
        if (rank != job.rank && word_of(rank, k % WORDS) > values[k])
            values[k] = word_of(rank, k % WORDS);
    }
    job.gathered += (int)(count / WORDS);
    job.most_words = ch3rma_max(job.most_words, count);
    return CH3RMA_OK;
}

static void check_row(void *context, int rank, const void *row)
{
    (void)context;
    bool right = rank == job.visited++;
    for (size_t k = 0; k < WORDS; k++)
        right &= ((const int64_t *)row)[k] == word_of(rank, k);
    if (!right)
        ck_abort_msg("the row of rank %d of %d is wrong", rank, job.size);
}

static const int SIZES[] = {1, 65, CH3RMA_SLICE_ROWS, CH3RMA_SLICE_ROWS + 1, 100000};

START_TEST(every_row_passes_once_through_bounded_memory)
{
    const int size = SIZES[_i / 3];
    struct ch3rma_exchange exchange;
    memset(&job, 0, sizeof job);
    job.size = size;
    job.rank = _i % 3 * (size - 1) / 2;
    const int64_t mine[WORDS] = {word_of(job.rank, 0), word_of(job.rank, 1), word_of(job.rank, 2)};
    ck_assert_int_eq(ch3rma_exchange_open(&exchange, NULL, job.rank, size), CH3RMA_OK);
    ck_assert_int_eq(ch3rma_exchange_rows(&exchange, mine, sizeof mine, check_row, NULL),
                     CH3RMA_OK);
    ch3rma_exchange_close(&exchange);
    ck_assert_int_eq(job.visited, size);
    ck_assert_uint_le(job.most_words, CH3RMA_SLICE_ROWS * WORDS);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("exchange");
    tcase_add_loop_test(cases, every_row_passes_once_through_bounded_memory, 0,
                        3 * sizeof SIZES / sizeof *SIZES);
    return run_cases("exchange", cases);
}

/* The biased lock: who may enter, and that a claim waits for whoever is inside. */
#include "run_cases.h"
#include "util/bias.h"
#include "util/membarrier.h"

#include <pthread.h>
#include <unistd.h>

enum { LINGERING_MICROSECONDS = 50000 };

static struct ch3rma_bias bias;
static atomic_bool claimed;

static void *claim(void *entered)
{
    *(bool *)entered = ch3rma_bias_enter(&bias);
    ch3rma_bias_claim(&bias);
    claimed = true;
    *(bool *)entered |= ch3rma_bias_enter(&bias);
    return NULL;
}

START_TEST(a_second_claim_waits_and_ends_the_bias)
{
    pthread_t other;
    bool other_entered = true;
    ck_assert(!ch3rma_bias_enter(&bias));
    ch3rma_bias_claim(&bias);
    const bool inside = ch3rma_bias_enter(&bias);
    ck_assert(inside == ch3rma_membarrier_exists());
    ck_assert_int_eq(pthread_create(&other, NULL, claim, &other_entered), 0);
    ck_assert_int_eq(usleep(LINGERING_MICROSECONDS), 0);
    ck_assert(!inside || !claimed);
    ch3rma_bias_leave(&bias);
    ck_assert_int_eq(pthread_join(other, NULL), 0);
    ch3rma_bias_claim(&bias);
    ck_assert(!other_entered && !ch3rma_bias_enter(&bias));
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("bias");
    tcase_add_test(cases, a_second_claim_waits_and_ends_the_bias);
    return run_cases("bias", cases);
}

/* The main program of a Check test that has one group of tests. */
#ifndef CH3RMA_TEST_RUN_CASES_H
#define CH3RMA_TEST_RUN_CASES_H

#include <check.h>
#include <stdlib.h>

static inline int run_cases(const char *name, TCase *cases)
{
    enum { SECONDS_UNDER_EMULATION = 120 };
    Suite *suite = suite_create(name);
    tcase_set_timeout(cases, SECONDS_UNDER_EMULATION);
    suite_add_tcase(suite, cases);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    const int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

#endif

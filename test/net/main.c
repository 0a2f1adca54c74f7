/* usage: transport [SCENARIO]
 * Plays one scenario on whatever libibverbs is loaded, or lists them. */
#include "crew.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    const struct scenario *const lists[] = {data_scenarios, am_scenarios, failure_scenarios,
                                            reentry_scenarios, limit_scenarios};
    for (size_t i = 0; i < sizeof lists / sizeof(const struct scenario *); i++) {
        for (const struct scenario *each = lists[i]; each->name != NULL; each++) {
            if (argc == 1)
                puts(each->name);
            else if (strcmp(argv[1], each->name) == 0)
                return crew_run(each);
        }
    }
    if (argc > 1)
        (void)fprintf(stderr, "transport: no scenario is called %s\n", argv[1]);
    return argc == 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}

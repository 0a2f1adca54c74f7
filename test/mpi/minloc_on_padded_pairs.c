/* MPI_MINLOC and MPI_MAXLOC accumulates must work on arrays of pair types that contain padding;
 * equal values keep the lower index.
 * ranks: 3
 */
#include "case.h"

enum { PAIRS = 37 };

/* Rank r offers (i + r) % 2, so every element has a tie between ranks 0 and 2. */
#define DEFINE_TEST(name, value_type, datatype, op, best)                                          \
    static void name(enum flavor flavor)                                                           \
    {                                                                                              \
        struct pair {                                                                              \
            value_type value;                                                                      \
            int index;                                                                             \
        } source[PAIRS];                                                                           \
        struct window window = window_open(flavor, sizeof source);                                 \
        struct pair *found = window.memory;                                                        \
        memset(source, 0, sizeof source);                                                          \
        MPI_Win_lock_all(0, window.win);                                                           \
        for (int i = 0; i < PAIRS; i++) {                                                          \
            source[i].value = (value_type)((i + me) % 2);                                          \
            source[i].index = 100 + me;                                                            \
            found[i].value = (best) ? -5 : 5;                                                      \
            found[i].index = 0;                                                                    \
        }                                                                                          \
        settle(window.win);                                                                        \
        MPI_Accumulate(source, PAIRS, datatype, 1, at(&window, 1, 0), PAIRS, datatype, op,         \
                       window.win);                                                                \
        settle(window.win);                                                                        \
        for (int i = 0; me == 1 && i < PAIRS; i++)                                                 \
            CHECK(found[i].value == (best) && found[i].index == 100 + (i % 2 != (best)),           \
                  #datatype " element %d is (%g, %d)", i, (double)found[i].value, found[i].index); \
        MPI_Win_unlock_all(window.win);                                                            \
        window_close(&window);                                                                     \
    }

DEFINE_TEST(test_double, double, MPI_DOUBLE_INT, MPI_MINLOC, 0)
DEFINE_TEST(test_short, short, MPI_SHORT_INT, MPI_MAXLOC, 1)
DEFINE_TEST(test_long_double, long double, MPI_LONG_DOUBLE_INT, MPI_MINLOC, 0)

int main(void)
{
    begin(3, MPI_THREAD_SINGLE);
    for_each_flavor(test_double);
    for_each_flavor(test_short);
    for_each_flavor(test_long_double);
    return end();
}

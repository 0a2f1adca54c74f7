/* Many windows at once, many in turn, and some that are never freed. */
#include "pinning/pinning.h"

#include <dirent.h>

enum { SMALL = 64, LARGE = 64 * 1024 }; /* a large transfer has a dynamic region pinned */
enum { WARMING_CYCLES = 4 * FLAVORS };

/* Neighbouring mappings join or not as their addresses fall. */
enum { MAPPINGS_SLACK = 4 };

struct holdings {
    int registrations, descriptors, mappings;
};

static int count_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    MUST(folder);
    while (readdir(folder))
        count++;
    MUST(closedir(folder) == 0);
    return count;
}

static int count_mappings(void)
{
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "re");
    MUST(maps);
    for (int letter = 0; letter != EOF; letter = getc(maps))
        count += letter == '\n';
    MUST(fclose(maps) == 0);
    return count;
}

static struct holdings count_holdings(void)
{
    return (struct holdings){registrations_in_the_kernel(), count_descriptors(), count_mappings()};
}

static void check_many_at_once(int count)
{
    struct window *windows = zeroed((size_t)count * sizeof *windows);
    for (int i = 0; i < count; i++)
        windows[i] = window_untouched(i % FLAVORS, SMALL, MPI_INFO_NULL, WORLD);
    stage = "many at once";
    for (int i = 0; i < count; i++) {
        fill(witness(), SMALL, i);
        put_at(&windows[i], 0, witness(), SMALL);
    }
    MPI_Barrier(WORLD);
    for (int i = 0; i < count; i++) {
        MPI_Win_lock(MPI_LOCK_SHARED, me, 0, windows[i].win);
        CHECK(holds(windows[i].memory, SMALL, i), "window %d has other data", i);
        MPI_Win_unlock(me, windows[i].win);
        window_close(&windows[i]);
    }
    free(windows);
}

static void create_use_and_free(int cycles)
{
    for (int i = 0; i < cycles; i++) {
        struct window window = window_untouched(i % FLAVORS, LARGE, MPI_INFO_NULL, WORLD);
        char *origin = map_anonymous(NULL, LARGE, 0);
        check_put(&window, origin, LARGE);
        MUST(munmap(origin, LARGE) == 0);
        window_close(&window);
    }
}

static void check_cycles_leave_nothing(int cycles)
{
    create_use_and_free(WARMING_CYCLES);
    const struct holdings before = count_holdings();
    create_use_and_free(cycles);
    const struct holdings after = count_holdings();
    printf("rank %d, %d cycles: registrations %d to %d, descriptors %d to %d, mappings %d to %d\n",
           me, cycles, before.registrations, after.registrations, before.descriptors,
           after.descriptors, before.mappings, after.mappings);
    stage = "cycles";
    CHECK(before.registrations > 0, "the kernel lists no registration");
    CHECK(after.registrations <= before.registrations, "registrations grew");
    CHECK(after.descriptors <= before.descriptors, "descriptors grew");
    CHECK(after.mappings <= before.mappings + MAPPINGS_SLACK, "mappings grew");
}

static void leave_unfreed(enum flavor flavor, const char *name)
{
    static struct window unfreed[FLAVORS];
    unfreed[flavor] = window_open(flavor, LARGE);
    MPI_Win_set_name(unfreed[flavor].win, name);
    check_window(&unfreed[flavor], LARGE, flavor);
}

int main(int argc, char **argv)
{
    begin_pinning(argc, argv);
    check_cycles_leave_nothing(full ? 2000 : 40);
    check_many_at_once(full ? 1000 : 40);
    leave_unfreed(CREATE, "forgotten-created");
    leave_unfreed(ALLOCATE, "forgotten-allocated");
    leave_unfreed(DYNAMIC, "forgotten-dynamic");
    const int status = end_pinning();
    CHECK(registrations_in_the_kernel() == 0, "the kernel still has registrations");
    return status || errors;
}

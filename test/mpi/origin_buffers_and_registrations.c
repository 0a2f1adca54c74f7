/* A buffer inside a window needs no registration of its own, watched or not. A buffer that the
 * program frees is unpinned while it makes no further MPI call.
 * ranks: 2
 * routes: nic
 * also with: CH3RMA_USERFAULTFD=no
 */
#include "case.h"

#include <dlfcn.h>
#include <sys/mman.h>

enum { BYTES = 1 << 20, HALF = BYTES / 2 };

static uint64_t nic_count(const char *name)
{
    uint64_t (*count)(const char *) = NULL;
    *(void **)&count = dlsym(RTLD_DEFAULT, "strict_nic_count");
    if (count == NULL)
        give_up("this needs the strict NIC");
    return count(name);
}

/* To the second half of rank 1's memory, and back. */
static void put_and_get(const struct window *window, char *buffer, char value)
{
    memset(buffer, value, HALF);
    MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window->win);
    MPI_Put(buffer, HALF, MPI_CHAR, 1, at(window, 1, HALF), HALF, MPI_CHAR, window->win);
    MPI_Win_flush(1, window->win);
    memset(buffer, 0, HALF);
    MPI_Get(buffer, HALF, MPI_CHAR, 1, at(window, 1, HALF), HALF, MPI_CHAR, window->win);
    MPI_Win_unlock(1, window->win);
    CHECK(buffer[0] == value && !memcmp(buffer, buffer + 1, HALF - 1), "the data is wrong");
}

static void check_borrowing(enum flavor flavor)
{
    struct window window = window_open(flavor, BYTES);
    if (me == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window.win);
        add_to_word(&window, 1, 0, 1); /* connects */
        MPI_Win_unlock(1, window.win);
        const uint64_t registrations = nic_count("registrations");
        const uint64_t requests = nic_count("requests");
        put_and_get(&window, window.memory, 1);
        CHECK(nic_count("registrations") == registrations, "the window was registered again");
        CHECK(nic_count("requests") - requests < 16, "the data was copied in pieces");
    }
    window_close(&window);
}

static void check_unpinning(void)
{
    struct window window = window_open(ALLOCATE, BYTES);
    if (me == 0) {
        char *buffer = mmap(NULL, HALF, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        const uint64_t before = nic_count("pinned_bytes");
        if (buffer == MAP_FAILED)
            give_up("out of memory");
        put_and_get(&window, buffer, 2);
        CHECK(nic_count("pinned_bytes") >= before + HALF, "the buffer was not cached");
        munmap(buffer, HALF);
        begin_patience("a freed buffer stays pinned");
        while (nic_count("pinned_bytes") > before)
            usleep(1000);
        end_patience();
    }
    window_close(&window);
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    check_borrowing(ALLOCATE);
    check_borrowing(CREATE);
    if (!variable_is("CH3RMA_USERFAULTFD", "no"))
        check_unpinning();
    return end();
}

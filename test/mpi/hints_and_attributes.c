/* A window reports the hints that it was given and works under them; ch3rma_transport cannot be
 * set; the predefined attributes, the name, user attributes and error handlers behave.
 * ranks: 2
 */
#include "case.h"

enum { BYTES = 64, VALUE_BYTES = 64 };

static const struct {
    const char *key, *initial, *changed;
} hints[] = {
    {"no_locks", "false", "true"},
    {"accumulate_ordering", "rar,raw,war,waw", "rar,waw"},
    {"accumulate_ops", "same_op_no_op", "same_op"},
    {"same_size", "false", "true"},
    {"same_disp_unit", "false", "true"},
};

static int deletions, handled_class;

static void check_hints(MPI_Win win, bool changed)
{
    for (int i = 0; i < LENGTH(hints); i++) {
        char value[VALUE_BYTES];
        read_hint(win, hints[i].key, value, sizeof value);
        CHECK(!strcmp(value, changed ? hints[i].changed : hints[i].initial), "%s is %s",
              hints[i].key, value);
    }
    check_transport(win);
}

static MPI_Info make_hints(bool changed)
{
    MPI_Info info;
    MPI_Info_create(&info);
    for (int i = 0; i < LENGTH(hints); i++)
        MPI_Info_set(info, hints[i].key, changed ? hints[i].changed : hints[i].initial);
    MPI_Info_set(info, "ch3rma_transport", "pigeon");
    MPI_Info_set(info, "no_such_hint", "1");
    MPI_Info_set(info, "mpi_accumulate_granularity", "16");
    return info;
}

static void sum_between_fences(const struct window *window)
{
    long amount = me + 1;
    long *sum = window->memory;
    *sum = 0;
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window->win);
    for (int rank = 0; rank < ranks; rank++)
        MPI_Accumulate(&amount, 1, MPI_LONG, rank, at(window, rank, 0), 1, MPI_LONG, MPI_SUM,
                       window->win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    CHECK(*sum == 3, "the sum is %ld", *sum);
}

static void test_hints(enum flavor flavor)
{
    MPI_Info changed = make_hints(true);
    MPI_Info initial = make_hints(false);
    struct window window = window_untouched(flavor, BYTES, changed, WORLD);
    check_hints(window.win, true);
    sum_between_fences(&window);
    MPI_Win_set_info(window.win, initial);
    check_hints(window.win, false);

    long got = 0;
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1 - me, 0, window.win);
    get_word(&window, 1 - me, 0, &got);
    MPI_Win_unlock(1 - me, window.win);
    CHECK(got == 3, "once locks are allowed again, a get gives %ld", got);
    window_close(&window);
    MPI_Info_free(&changed);
    MPI_Info_free(&initial);
}

static void *attribute(MPI_Win win, int key)
{
    void *value = NULL;
    int present;
    MPI_Win_get_attr(win, key, &value, &present);
    if (!present)
        give_up("an attribute is missing");
    return value;
}

static void check_predefined_attributes(const struct window *window)
{
    static const int flavors[] = {MPI_WIN_FLAVOR_ALLOCATE, MPI_WIN_FLAVOR_CREATE,
                                  MPI_WIN_FLAVOR_DYNAMIC, MPI_WIN_FLAVOR_CREATE};
    MPI_Win win = window->win;
    bool dynamic = window->flavor == DYNAMIC;
    CHECK(attribute(win, MPI_WIN_BASE) == (dynamic ? MPI_BOTTOM : window->memory), "wrong base");
    CHECK(*(MPI_Aint *)attribute(win, MPI_WIN_SIZE) == (dynamic ? 0 : BYTES), "wrong size");
    CHECK(*(int *)attribute(win, MPI_WIN_DISP_UNIT) == 1, "wrong displacement unit");
    CHECK(*(int *)attribute(win, MPI_WIN_CREATE_FLAVOR) == flavors[window->flavor], "wrong flavor");
    CHECK(*(int *)attribute(win, MPI_WIN_MODEL) == MPI_WIN_UNIFIED, "wrong memory model");
}

static int count_deletion(MPI_Win win, int key, void *counter, void *state)
{
    (void)win;
    (void)key;
    (void)state;
    ++*(int *)counter;
    return MPI_SUCCESS;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature. */
static void note_class(MPI_Win *win, int *code, ...)
{
    (void)win;
    MPI_Error_class(*code, &handled_class);
}

static void check_error_handler(MPI_Win win)
{
    MPI_Errhandler handler;
    MPI_Win_get_errhandler(win, &handler);
    CHECK(handler == MPI_ERRORS_ARE_FATAL, "errors are not fatal at first");
    MPI_Errhandler_free(&handler);
    MPI_Win_create_errhandler(note_class, &handler);
    MPI_Win_set_errhandler(win, handler);
    MPI_Errhandler_free(&handler);
    handled_class = MPI_SUCCESS;
    MPI_Win_unlock(1 - me, win);
    CHECK(handled_class == MPI_ERR_RMA_SYNC, "the handler saw class %d", handled_class);
}

/* Window handles are recycled, so every round but the first also shows that nothing is inherited.
 */
static void test_attributes(enum flavor flavor)
{
    struct window window = window_open(flavor, BYTES);
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    int key;
    check_hints(window.win, false);
    check_predefined_attributes(&window);
    check_error_handler(window.win);
    MPI_Win_get_name(window.win, name, &length);
    CHECK(length == 0, "a new window is called %s", name);
    MPI_Win_set_name(window.win, "halo");
    MPI_Win_get_name(window.win, name, &length);
    CHECK(!strcmp(name, "halo"), "the window is called %s", name);

    deletions = 0;
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, &key, NULL);
    MPI_Win_set_attr(window.win, key, &deletions);
    MPI_Win_free_keyval(&key);
    window_close(&window);
    CHECK(deletions == 1, "the attribute was deleted %d times", deletions);
    CHECK(window.win == MPI_WIN_NULL, "the handle was not cleared");
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    for_each_flavor(test_hints);
    for_each_flavor(test_attributes);
    return end();
}

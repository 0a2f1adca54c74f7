/* usage: tour [HARDSHIP [NUMBER]], on two to four ranks
 *
 * Takes each flavor of window through each kind of epoch, while something fails. A call may return
 * an error, but an epoch without one must give right answers, and a failed creation must fail on
 * all ranks. After a failed synchronisation the job aborts, since a peer may be waiting on it.
 * The last line is "outcome: right", "outcome: error" or "outcome: aborted". */
#include "faults.h"
#include "hardships.h"

enum {
    SMALL = 4,
    BOUNCED = 512,
    LARGE = 40000,
    STRIDED = 64,
    AT_SMALL = 1,
    AT_BOUNCED = AT_SMALL + SMALL,
    AT_LARGE = AT_BOUNCED + BOUNCED,
    AT_STRIDED = AT_LARGE + LARGE,
    WORDS = AT_STRIDED + 2 * STRIDED,
    SHARED_FLAVOR = FLAVORS,
};

static long source[WORDS], *fetched;
static int left, right, failures, epoch;
static bool failed_lately;
static MPI_Datatype every_other;

#define TRY(call) succeeded(#call, call)
#define SYNCHRONISE(call) (TRY(call) ? (void)0 : abandon())

static const char *class_name(int found)
{
    switch (found) {
    case MPI_ERR_NO_MEM:
        return "NO_MEM";
    case MPI_ERR_OTHER:
        return "OTHER";
    case MPI_ERR_RMA_ATTACH:
        return "RMA_ATTACH";
    default:
        return "UNEXPECTED";
    }
}

/* test/faults/expected says which calls may fail, and how. */
static bool succeeded(const char *call, int code)
{
    if (code == MPI_SUCCESS)
        return true;
    dprintf(STDERR_FILENO, "failed: %.*s %s\n", (int)strcspn(call, "("), call,
            class_name(class_of(code)));
    print_error(call, code);
    failed_lately = true;
    return false;
}

static _Noreturn void abandon(void)
{
    dprintf(STDERR_FILENO, "outcome: aborted\n");
    abort_once_heard();
}

/* Collective. */
static int ranks_that_failed(void)
{
    int mine = failed_lately;
    int all;
    MPI_Allreduce(&mine, &all, 1, MPI_INT, MPI_SUM, WORLD);
    failed_lately = false;
    failures += all;
    return all;
}

static long word_from(int rank, int index)
{
    return ((long)epoch * MAX_RANKS + rank) * WORDS + index;
}

static MPI_Aint word_at(const struct window *window, int index)
{
    return at(window, right, index * sizeof(long));
}

static void put_all(const struct window *window)
{
    static const int starts[] = {AT_SMALL, AT_BOUNCED, AT_LARGE, AT_STRIDED};
    epoch++;
    for (int i = 0; i < WORDS; i++)
        source[i] = word_from(me, i);
    for (int k = 0; k + 1 < LENGTH(starts); k++) {
        int count = starts[k + 1] - starts[k];
        TRY(MPI_Put(&source[starts[k]], count, MPI_LONG, right, word_at(window, starts[k]), count,
                    MPI_LONG, window->win));
    }
    TRY(MPI_Accumulate(&source[AT_STRIDED], 1, every_other, right, word_at(window, AT_STRIDED), 1,
                       every_other, MPI_REPLACE, window->win));
}

static void check_words(const long *words, int writer)
{
    if (ranks_that_failed() == 0)
        for (int i = AT_SMALL; i < WORDS; i += i < AT_STRIDED ? 1 : 2)
            CHECK(words[i] == word_from(writer, i), "wrong: word %d is %ld", i, words[i]);
    MPI_Barrier(WORLD);
}

static void in_fences(const struct window *window)
{
    SYNCHRONISE(MPI_Win_fence(0, window->win));
    put_all(window);
    SYNCHRONISE(MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win));
    check_words(window->memory, left);
}

static void in_groups(const struct window *window)
{
    MPI_Group origins = group_of(1, &left);
    MPI_Group targets = group_of(1, &right);
    if (me == 0)
        usleep(1000); /* so that its origin's operations are queued */
    SYNCHRONISE(MPI_Win_post(origins, 0, window->win));
    SYNCHRONISE(MPI_Win_start(targets, 0, window->win));
    put_all(window);
    SYNCHRONISE(MPI_Win_complete(window->win));
    SYNCHRONISE(MPI_Win_wait(window->win));
    MPI_Group_free(&origins);
    MPI_Group_free(&targets);
    check_words(window->memory, left);
}

static void in_a_lock(const struct window *window)
{
    MPI_Request request;
    SYNCHRONISE(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, window->win));
    put_all(window);
    SYNCHRONISE(MPI_Win_flush(right, window->win));
    TRY(MPI_Get(fetched, AT_LARGE, MPI_LONG, right, word_at(window, 0), AT_LARGE, MPI_LONG,
                window->win));
    if (TRY(MPI_Rget(&fetched[AT_LARGE], LARGE, MPI_LONG, right, word_at(window, AT_LARGE), LARGE,
                     MPI_LONG, window->win, &request)))
        TRY(MPI_Wait(&request, MPI_STATUS_IGNORE));
    TRY(MPI_Get_accumulate(NULL, 0, MPI_LONG, &fetched[AT_STRIDED], 1, every_other, right,
                           word_at(window, AT_STRIDED), 1, every_other, MPI_NO_OP, window->win));
    SYNCHRONISE(MPI_Win_unlock(right, window->win));
    check_words(fetched, me);
}

static void in_lock_all(const struct window *window)
{
    const long zero = 0;
    const long five = 5;
    long seen[] = {-1, -1, -1};
    SYNCHRONISE(MPI_Win_lock_all(0, window->win));
    TRY(MPI_Accumulate(&zero, 1, MPI_LONG, right, word_at(window, 0), 1, MPI_LONG, MPI_REPLACE,
                       window->win));
    TRY(MPI_Compare_and_swap(&five, &zero, &seen[0], MPI_LONG, right, word_at(window, 0),
                             window->win));
    for (int i = 1; i < LENGTH(seen); i++)
        TRY(MPI_Fetch_and_op(&five, &seen[i], MPI_LONG, right, word_at(window, 0), MPI_SUM,
                             window->win));
    SYNCHRONISE(MPI_Win_flush_all(window->win));
    SYNCHRONISE(MPI_Win_unlock_all(window->win));
    if (ranks_that_failed() == 0)
        for (int i = 0; i < LENGTH(seen); i++)
            CHECK(seen[i] == i * five, "wrong: atomic %d saw %ld", i, seen[i]);
}

static bool create(struct window *window, void *memory)
{
    const MPI_Aint bytes = sizeof source;
    window->memory = memory;
    if (window->flavor == ALLOCATE)
        TRY(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &window->memory, &window->win));
    else if ((int)window->flavor == SHARED_FLAVOR)
        TRY(MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, WORLD, &window->memory, &window->win));
    else if (window->flavor == DYNAMIC)
        TRY(MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window->win));
    else
        TRY(MPI_Win_create(memory, bytes, 1, MPI_INFO_NULL, WORLD, &window->win));
    int failed = ranks_that_failed();
    if (failed != 0 && failed != ranks)
        give_up("wrong: the creation failed on some ranks only");
    return failed == 0;
}

static void use(struct window *window)
{
    char transport[TRANSPORT_BYTES];
    MPI_Win_set_errhandler(window->win, MPI_ERRORS_RETURN);
    read_hint(window->win, "ch3rma_transport", transport, sizeof transport);
    if (me == 0)
        dprintf(STDERR_FILENO, "transport: %s\n", transport);
    MPI_Aint first_byte = 0;
    bool attached = window->flavor == DYNAMIC &&
                    TRY(MPI_Win_attach(window->win, window->memory, sizeof source));
    if (attached)
        MPI_Get_address(window->memory, &first_byte);
    MPI_Allgather(&first_byte, 1, MPI_AINT, window->first_byte, 1, MPI_AINT, WORLD);
    if (ranks_that_failed() == 0) {
        in_a_lock(window);
        in_lock_all(window);
        in_groups(window);
        in_fences(window);
    }
    if (attached)
        SYNCHRONISE(MPI_Win_detach(window->win, window->memory));
    SYNCHRONISE(MPI_Win_free(&window->win));
}

static void visit(int flavor)
{
    struct window window = {.flavor = (enum flavor)flavor};
    void *memory = private_memory(window.flavor, sizeof source);
    if (memory == NULL)
        give_up("wrong: MPI_Alloc_mem did not try again after a failure");
    if (create(&window, memory))
        use(&window);
    if (flavor == CREATE_OVER_ALLOC_MEM)
        MPI_Free_mem(memory);
    else
        free(memory);
}

static bool on_one_node(void)
{
    MPI_Comm node;
    int node_ranks;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &node_ranks);
    MPI_Comm_free(&node);
    return node_ranks == ranks;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &me);
    MPI_Comm_size(WORLD, &ranks);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    left = (me + ranks - 1) % ranks;
    right = (me + 1) % ranks;
    fetched = zeroed(sizeof source);
    MPI_Type_vector(STRIDED, 1, 2, MPI_LONG, &every_other);
    MPI_Type_commit(&every_other);
    int last_flavor = on_one_node() ? SHARED_FLAVOR : FLAVORS - 1;
    if (argc > 1)
        impose(argv[1], argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0);

    for (int flavor = 0; flavor <= last_flavor; flavor++)
        visit(flavor);

    MPI_Type_free(&every_other);
    free(fetched);
    if (MPI_Finalize() != MPI_SUCCESS)
        failures++;
    if (errors != 0 || (getenv("FAULT_MAY_LEAK") == NULL && leaks()))
        return 1;
    if (me == 0)
        dprintf(STDERR_FILENO, "outcome: %s\n", failures != 0 ? "error" : "right");
    return 0;
}

/* Windows work on communicators whose ranks are a subset or a permutation of the job's, side by
 * side, and after their communicator has been freed and its handle reused. Groups for post and
 * start may come from any communicator, in any order.
 * ranks: 4
 */
#include "case.h"

enum split { REVERSED, HALVES, ALTERNATE, THREE_AND_ONE, ALONE, SPLITS };

struct team {
    struct window window;
    int self, size;
    int job_rank[MAX_RANKS];
};

static struct team make_team(enum flavor flavor, enum split split)
{
    const int colours[SPLITS] = {0, me / 2, me % 2, me == 1, me};
    struct team team;
    MPI_Comm comm;
    MPI_Comm_split(WORLD, colours[split], split == HALVES ? me : -me, &comm);
    MPI_Comm_rank(comm, &team.self);
    MPI_Comm_size(comm, &team.size);
    MPI_Allgather(&me, 1, MPI_INT, team.job_rank, 1, MPI_INT, comm);
    team.window = window_on(comm, flavor, MAX_RANKS * sizeof(long));
    MPI_Comm_free(&comm);
    return team;
}

static void put_to_all(const struct team *team, const long *value)
{
    for (int rank = 0; rank < team->size; rank++)
        put_word(&team->window, rank, team->self, value);
}

static void check_from_all(const struct team *team, long base)
{
    const long *words = team->window.memory;
    for (int rank = 0; rank < team->size; rank++)
        CHECK(words[rank] == base + team->job_rank[rank], "word %d is %ld", rank, words[rank]);
}

static void use_fence(const struct team *team)
{
    long value = 100 + me;
    MPI_Win_fence(0, team->window.win);
    put_to_all(team, &value);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, team->window.win);
    check_from_all(team, 100);
}

static void use_post_and_start(const struct team *team)
{
    int rotated[MAX_RANKS];
    for (int i = 0; i < team->size; i++)
        rotated[i] = team->job_rank[(i + me) % team->size];
    MPI_Group everyone = group_of(team->size, rotated);
    long value = 200 + me;
    MPI_Win_post(everyone, 0, team->window.win);
    MPI_Win_start(everyone, 0, team->window.win);
    MPI_Group_free(&everyone);
    put_to_all(team, &value);
    MPI_Win_complete(team->window.win);
    MPI_Win_wait(team->window.win);
    check_from_all(team, 200);
}

static void use_lock_all(const struct team *team)
{
    long value = 300 + me;
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, team->window.win);
    put_to_all(team, &value);
    settle(team->window.win);
    check_from_all(team, 300);
    MPI_Win_unlock_all(team->window.win);
}

static void test(enum flavor flavor)
{
    struct team teams[SPLITS];
    for (enum split split = 0; split < SPLITS; split++)
        teams[split] = make_team(flavor, split);
    for (enum split split = 0; split < SPLITS; split++) {
        use_fence(&teams[split]);
        use_post_and_start(&teams[split]);
        use_lock_all(&teams[split]);
        window_close(&teams[split].window);
    }
}

/* Nobody frees MPI_COMM_SELF, so whatever belongs to it must go at MPI_Finalize. */
static void test_self(enum flavor flavor)
{
    struct team team = {window_on(MPI_COMM_SELF, flavor, sizeof(long)), 0, 1, {me}};
    use_fence(&team);
    use_post_and_start(&team);
    window_close(&team.window);
}

int main(void)
{
    begin(4, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    for_each_flavor(test_self);
    return end();
}

/* Once RMA has used a derived type, a host may describe an indexed type or a struct only when it
 * needs to. Each first use of a new one outside the engine must find it whole.
 * ranks: 2
 * fallback: allowed
 * setting: CH3RMA_TRANSPORT=verbs CH3RMA_DEVICE=absent0
 */
#include "mpi/case.h"

enum { BLOCKS = 3, WORDS = 12, CONSTRUCTORS = 5, THREADS = 2, RACES = 200 };

static const int places[BLOCKS] = {7, 1, 4};
static const int words[WORDS] = {0, 10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110};

static MPI_Datatype new_list(int constructor)
{
    const int ones[BLOCKS] = {1, 1, 1};
    const MPI_Datatype ints[BLOCKS] = {MPI_INT, MPI_INT, MPI_INT};
    MPI_Aint addresses[BLOCKS];
    MPI_Datatype type;
    for (int k = 0; k < BLOCKS; k++)
        addresses[k] = places[k] * (MPI_Aint)sizeof(int);
    if (constructor == 0)
        MPI_Type_indexed(BLOCKS, ones, places, MPI_INT, &type);
    else if (constructor == 1)
        MPI_Type_create_indexed_block(BLOCKS, 1, places, MPI_INT, &type);
    else if (constructor == 2)
        MPI_Type_create_hindexed(BLOCKS, ones, addresses, MPI_INT, &type);
    else if (constructor == 3)
        MPI_Type_create_hindexed_block(BLOCKS, 1, addresses, MPI_INT, &type);
    else
        MPI_Type_create_struct(BLOCKS, ones, addresses, ints, &type);
    MPI_Type_commit(&type);
    return type;
}

static void check_gathered(const int *gathered, const char *use)
{
    for (int k = 0; k < BLOCKS; k++)
        CHECK(gathered[k] == words[places[k]], "%s: block %d is %d", use, k, gathered[k]);
}

static void pack(MPI_Datatype type)
{
    int gathered[BLOCKS] = {0};
    MPI_Pack(words, 1, type, gathered, sizeof gathered, &(int){0}, WORLD);
    check_gathered(gathered, "MPI_Pack");
}

static void send(MPI_Datatype type)
{
    int gathered[BLOCKS] = {0};
    MPI_Sendrecv(words, 1, type, 1 - me, 0, gathered, BLOCKS, MPI_INT, 1 - me, 0, WORLD,
                 MPI_STATUS_IGNORE);
    check_gathered(gathered, "MPI_Sendrecv");
}

static void measure(MPI_Datatype type)
{
    MPI_Aint bytes = 0;
    MPI_Pack_external_size("external32", 1, type, &bytes);
    CHECK(bytes == (MPI_Aint)4 * BLOCKS, "its external size is %ld", (long)bytes);
}

static void duplicate(MPI_Datatype type)
{
    MPI_Datatype copy;
    MPI_Type_dup(type, &copy);
    pack(copy);
    MPI_Type_free(&copy);
}

static void nest(MPI_Datatype type)
{
    MPI_Datatype outer;
    MPI_Type_create_struct(2, (int[]){0, 1}, (MPI_Aint[]){0, 0}, (MPI_Datatype[]){MPI_CHAR, type},
                           &outer);
    MPI_Type_commit(&outer);
    pack(outer);
    MPI_Type_free(&outer);
}

static void get(MPI_Datatype type, MPI_Win win)
{
    int gathered[BLOCKS] = {0};
    MPI_Win_fence(0, win);
    MPI_Get(gathered, BLOCKS, MPI_INT, 1 - me, 0, 1, type, win);
    MPI_Win_fence(0, win);
    check_gathered(gathered, "MPI_Get");
}

/* The settings leave the engine only shared windows. */
static void get_with_engine(MPI_Datatype type)
{
    int *exposed = NULL;
    MPI_Win win;
    MPI_Win_allocate_shared(sizeof words, sizeof(int), MPI_INFO_NULL, WORLD, &exposed, &win);
    check_transport(win);
    memcpy(exposed, words, sizeof words);
    get(type, win);
    MPI_Win_free(&win);
}

/* Stock CH3 sends the description to the target. */
static void get_without_engine(MPI_Datatype type)
{
    _Alignas(16) int exposed[WORDS];
    char transport[TRANSPORT_BYTES];
    MPI_Win win;
    memcpy(exposed, words, sizeof words);
    MPI_Win_create(exposed, sizeof exposed, sizeof(int), MPI_INFO_NULL, WORLD, &win);
    read_hint(win, "ch3rma_transport", transport, sizeof transport);
    CHECK(strcmp(transport, "shm") != 0, "the window did not fall back");
    get(type, win);
    MPI_Win_free(&win);
}

static MPI_Datatype raced[RACES];
static pthread_barrier_t start_line;

static void *pack_all(void *unused)
{
    for (int k = 0; k < RACES; k++) {
        pthread_barrier_wait(&start_line);
        pack(raced[k]);
    }
    return unused;
}

static void race_for_first_use(void)
{
    for (int k = 0; k < RACES; k++)
        raced[k] = new_list(k % CONSTRUCTORS);
    pthread_barrier_init(&start_line, NULL, THREADS);
    const pthread_t rival = start_thread(pack_all, NULL);
    pack_all(NULL);
    join_thread(rival);
    pthread_barrier_destroy(&start_line);
    for (int k = 0; k < RACES; k++)
        MPI_Type_free(&raced[k]);
}

int main(void)
{
    static void (*const uses[])(MPI_Datatype) = {pack,      send, measure,
                                                 duplicate, nest, get_without_engine};
    begin(2, MPI_THREAD_MULTIPLE);
    MPI_Datatype type = new_list(0);
    get_with_engine(type);
    MPI_Type_free(&type);
    for (int k = 0; k < CONSTRUCTORS * LENGTH(uses); k++) {
        type = new_list(k % CONSTRUCTORS);
        uses[k / CONSTRUCTORS](type);
        MPI_Type_free(&type);
    }
    race_for_first_use();
    return end();
}

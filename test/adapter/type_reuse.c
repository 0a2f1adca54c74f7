/* A freed type that the engine keeps for its next constructor cannot be told from a new one.
 * ranks: 2 */
#include "mpi/case.h"

static struct window window;
static int deletions;

static int count_deletion(MPI_Datatype type, int key, void *value, void *state)
{
    (void)type, (void)key, (void)value, (void)state;
    deletions++;
    return MPI_SUCCESS;
}

static MPI_Datatype used_type(MPI_Datatype old)
{
    int words[2];
    MPI_Datatype type;
    MPI_Type_vector(2, 1, 2, old, &type);
    MPI_Type_commit(&type);
    MPI_Get(words, 2, old, me, 0, 1, type, window.win);
    MPI_Win_flush(me, window.win);
    return type;
}

static void check_is_new(int key, MPI_Datatype old)
{
    MPI_Datatype types[] = {used_type(old), used_type(old)};
    CHECK(types[0] != types[1], "two live types have one handle");
    for (int k = 0; k < LENGTH(types); k++) {
        char name[MPI_MAX_OBJECT_NAME];
        int found;
        void *value;
        MPI_Datatype inner;
        MPI_Type_get_name(types[k], name, &found);
        CHECK(found == 0, "a new type is called %s", name);
        MPI_Type_get_attr(types[k], key, &value, &found);
        CHECK(!found, "a new type has an attribute");
        MPI_Type_get_contents(types[k], 3, 0, 1, (int[3]){0}, NULL, &inner);
        CHECK(inner == old, "a new type is made of another");
        MPI_Type_free(&types[k]);
        CHECK(types[k] == MPI_DATATYPE_NULL, "a freed handle is not null");
    }
}

static void contiguous_types_keep_their_counts(void)
{
    for (int round = 0; round < 9; round++) {
        const int count = 1 + round % 3;
        int words[3];
        int size = 0;
        MPI_Datatype type;
        MPI_Type_contiguous(count, MPI_INT, &type);
        MPI_Type_commit(&type);
        MPI_Type_size(type, &size);
        CHECK(size == count * (int)sizeof(int), "%d integers have %d bytes", count, size);
        MPI_Get(words, count, MPI_INT, me, 0, 1, type, window.win);
        MPI_Win_flush(me, window.win);
        MPI_Type_free(&type);
    }
}

/* More than are kept, each taken again, and then some of them freed for good, so that their handles
 * come back with other meanings. */
static void many_live_types_keep_their_counts(void)
{
    enum { TYPES = 48, ROUNDS = 6 };
    MPI_Datatype types[TYPES];
    for (int round = 0; round < ROUNDS; round++) {
        for (int k = 0; k < TYPES; k++) {
            const int count = 1 + (k + round / 2 * 7) % TYPES;
            int words[TYPES];
            int size = 0;
            MPI_Type_contiguous(count, MPI_INT, &types[k]);
            MPI_Type_commit(&types[k]);
            MPI_Type_size(types[k], &size);
            CHECK(size == count * (int)sizeof(int), "%d integers have %d bytes", count, size);
            MPI_Get(words, count, MPI_INT, me, 0, 1, types[k], window.win);
            MPI_Win_flush(me, window.win);
        }
        for (int k = 0; k < TYPES; k++) {
            if ((k + round) % 3 == 0)
                MPI_Type_set_name(types[k], "not to be kept");
            MPI_Type_free(&types[k]);
        }
    }
}

int main(void)
{
    int key;
    begin(2, MPI_THREAD_SINGLE);
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, count_deletion, &key, NULL);
    window = window_open(ALLOCATE, 64 * sizeof(int));
    MPI_Win_lock_all(0, window.win);
    check_is_new(key, MPI_INT);
    check_is_new(key, MPI_FLOAT);
    contiguous_types_keep_their_counts();
    many_live_types_keep_their_counts();

    MPI_Datatype type = used_type(MPI_INT);
    MPI_Type_set_name(type, "named");
    MPI_Type_free(&type);
    check_is_new(key, MPI_INT);

    type = used_type(MPI_INT);
    MPI_Type_set_attr(type, key, &key);
    MPI_Type_free(&type);
    CHECK(deletions == 1, "the attribute was deleted %d times", deletions);
    check_is_new(key, MPI_INT);

    MPI_Win_unlock_all(window.win);
    window_close(&window);
    MPI_Type_free_keyval(&key);
    return end();
}

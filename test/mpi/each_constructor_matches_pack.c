/* Seeded types of each constructor, made anew for every transfer and often with the same arguments.
 * A get must fetch what the host's MPI_Pack does, and a put must store what MPI_Unpack does.
 * ranks: 2
 * stock: passes
 */
#include "case.h"
#include "unit/seeded.h"

enum { WORDS = 1 << 15, MOST_BLOCKS = 40, MOST_DIMENSIONS = 5, ROUNDS = 600 };
enum kind {
    VECTOR,
    HVECTOR,
    SUBARRAY,
    INDEXED,
    HINDEXED,
    INDEXED_BLOCK,
    HINDEXED_BLOCK,
    STRUCT,
    COLUMNS,
    KINDS
};

static struct seeded random_numbers;

static int draw(int least, int most)
{
    return (int)seeded_between(&random_numbers, least, most);
}

static MPI_Datatype subarray(MPI_Datatype old)
{
    const int dimensions = draw(1, MOST_DIMENSIONS);
    int sizes[MOST_DIMENSIONS];
    int subsizes[MOST_DIMENSIONS];
    int starts[MOST_DIMENSIONS];
    MPI_Datatype type;
    for (int k = 0; k < dimensions; k++) {
        sizes[k] = draw(2, 4);
        subsizes[k] = draw(1, sizes[k]);
        starts[k] = draw(0, sizes[k] - subsizes[k]);
    }
    MPI_Type_create_subarray(dimensions, sizes, subsizes, starts,
                             draw(0, 1) ? MPI_ORDER_C : MPI_ORDER_FORTRAN, old, &type);
    return type;
}

static MPI_Datatype column(MPI_Datatype old, int bytes)
{
    MPI_Datatype inner;
    MPI_Datatype type;
    MPI_Type_vector(draw(2, 9), 1, 2 * MOST_BLOCKS + draw(0, 3), old, &inner);
    MPI_Type_create_resized(inner, 0, (MPI_Aint)bytes * draw(1, 2), &type);
    MPI_Type_free(&inner);
    return type;
}

static MPI_Datatype make_type(enum kind kind)
{
    const int bytes = draw(0, 1) ? sizeof(int) : sizeof(short);
    MPI_Datatype old = bytes == sizeof(int) ? MPI_INT : MPI_SHORT;
    const int count = draw(1, kind <= HVECTOR ? 3 : MOST_BLOCKS);
    const int length = draw(1, 3);
    int lengths[MOST_BLOCKS];
    int indices[MOST_BLOCKS];
    MPI_Aint addresses[MOST_BLOCKS];
    MPI_Datatype types[MOST_BLOCKS];
    MPI_Datatype type;
    for (int k = 0; k < count; k++) { /* out of order, and apart */
        lengths[k] = draw(k == 0, 3);
        indices[k] = 4 * (k * 7 % (MOST_BLOCKS + 1)) + draw(0, 1);
        addresses[k] = (MPI_Aint)indices[k] * bytes;
        types[k] = draw(0, 1) ? old : MPI_CHAR;
    }
    if (kind == VECTOR)
        MPI_Type_vector(count, length, draw(3, 4), old, &type);
    else if (kind == HVECTOR)
        MPI_Type_create_hvector(count, length, (MPI_Aint)bytes * draw(3, 4), old, &type);
    else if (kind == INDEXED)
        MPI_Type_indexed(count, lengths, indices, old, &type);
    else if (kind == HINDEXED)
        MPI_Type_create_hindexed(count, lengths, addresses, old, &type);
    else if (kind == INDEXED_BLOCK)
        MPI_Type_create_indexed_block(count, length, indices, old, &type);
    else if (kind == HINDEXED_BLOCK)
        MPI_Type_create_hindexed_block(count, length, addresses, old, &type);
    else if (kind == STRUCT)
        MPI_Type_create_struct(count, lengths, addresses, types, &type);
    else
        type = kind == SUBARRAY ? subarray(old) : column(old, bytes);
    MPI_Type_commit(&type);
    return type;
}

static void test(enum flavor flavor)
{
    static int model[WORDS], packed[WORDS], moved[WORDS];
    struct window window = window_open(flavor, sizeof model);
    const int peer = 1 - me;
    const MPI_Aint start = at(&window, peer, 0);
    memset(model, 0, sizeof model);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, peer, 0, window.win);
    for (int round = 0; round < ROUNDS; round++) {
        const enum kind kind = (enum kind)(round % KINDS);
        MPI_Datatype type = make_type(kind);
        const int count = draw(1, kind == COLUMNS ? MOST_BLOCKS : 3);
        int bytes = 0;
        MPI_Pack(model, count, type, packed, sizeof packed, &bytes, MPI_COMM_SELF);
        MPI_Get(moved, bytes, MPI_BYTE, peer, start, count, type, window.win);
        MPI_Win_flush(peer, window.win);
        CHECK(!memcmp(moved, packed, (size_t)bytes), "round %d fetched wrong bytes", round);
        seeded_fill(&random_numbers, (char *)packed, (size_t)bytes);
        MPI_Unpack(packed, bytes, &(int){0}, model, count, type, MPI_COMM_SELF);
        MPI_Put(packed, bytes, MPI_BYTE, peer, start, count, type, window.win);
        MPI_Type_free(&type);
        MPI_Win_flush(peer, window.win);
    }
    MPI_Get(moved, WORDS, MPI_INT, peer, start, WORDS, MPI_INT, window.win);
    MPI_Win_unlock(peer, window.win);
    CHECK(!memcmp(moved, model, sizeof model), "puts have stored wrong bytes");
    window_close(&window);
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    random_numbers.state = (uint64_t)me;
    for_each_flavor(test);
    return end();
}

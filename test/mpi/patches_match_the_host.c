/* Vectors and 2-D subarrays, whose rows the engine reads from their constructors, select the same
 * bytes in the same order as the host's MPI_Pack.
 * ranks: 2
 */
#include "case.h"

enum { BYTES = 1 << 14, MIDDLE = BYTES / 2, ITEMS = 2 };

static void compare(const struct window *window, MPI_Datatype type)
{
    static char wanted[BYTES];
    static char got[BYTES];
    int bytes = 0;
    MPI_Type_commit(&type);
    MPI_Pack((char *)window->memory + MIDDLE, ITEMS, type, wanted, BYTES, &bytes, WORLD);
    memset(got, 0, sizeof got);
    MPI_Get(got, bytes, MPI_BYTE, 1 - me, at(window, 1 - me, MIDDLE), ITEMS, type, window->win);
    MPI_Win_flush(1 - me, window->win);
    CHECK(memcmp(got, wanted, (size_t)bytes) == 0, "a patch of %d bytes differs", bytes);
    MPI_Type_free(&type);
}

static void compare_patches(const struct window *window, MPI_Datatype element, int rows, int length)
{
    const int strides[] = {-7, -length, 0, 1, length, 7};
    MPI_Datatype type;
    for (int k = 0; k < LENGTH(strides); k++) {
#ifdef OPEN_MPI
        if (element == MPI_BYTE && strides[k] == -1)
            continue; /* its own MPI_Pack takes a stride of -1 byte for 1 */
#endif
        MPI_Type_vector(rows, length, strides[k], element, &type);
        compare(window, type);
    }
    for (int corner = 0; corner < 4; corner++) {
        const int sizes[2] = {6, 5};
        const int subsizes[2] = {rows, length};
        const int starts[2] = {corner % 2 * (6 - rows), corner % 2 * (5 - length)};
        MPI_Type_create_subarray(2, sizes, subsizes, starts,
                                 corner < 2 ? MPI_ORDER_C : MPI_ORDER_FORTRAN, element, &type);
        compare(window, type);
    }
}

int main(void)
{
    const MPI_Datatype elements[] = {MPI_BYTE, MPI_INT, MPI_2INT, MPI_C_DOUBLE_COMPLEX};
    begin(2, MPI_THREAD_SINGLE);
    struct window window = window_open(ALLOCATE, BYTES);
    MPI_Win_lock_all(0, window.win);
    for (int k = 0; k < BYTES; k++)
        ((unsigned char *)window.memory)[k] = (unsigned char)(k % 251);
    settle(window.win);
    for (int k = 0; k < LENGTH(elements); k++)
        for (int rows = 1; rows <= 6; rows++)
            for (int length = 1; length <= 5; length += 2)
                compare_patches(&window, elements[k], rows, length);
    MPI_Win_unlock_all(window.win);
    window_close(&window);
    return end();
}

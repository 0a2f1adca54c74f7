/* The hosts' Fortran bindings call MPI_ or PMPI_ functions, and so reach us, except for attributes.
 * These stand in front of the two such calls that concern us, under the names that gfortran, flang
 * and Intel's, NVIDIA's and Cray's compilers use. A handle of mpi_f08 is a structure of one
 * INTEGER.
 */
#include "pmpi/datatype.h"
#include "pmpi/libraries.h"
#include "pmpi/window.h"

#include <dlfcn.h>
#include <stdlib.h>

/* Fortran's keys for the predefined attributes follow C's in MPICH, and equal them elsewhere. */
enum { KEY_OFFSET = CH3RMA_HANDLES_ARE_INTEGERS };

#ifdef MPI_ABI_VERSION
typedef int fortran_int;
#define WINDOW_OF PMPI_Win_fromint
#define TYPE_OF PMPI_Type_fromint
#else
typedef MPI_Fint fortran_int;
#define WINDOW_OF MPI_Win_f2c
#define TYPE_OF MPI_Type_f2c
#endif

typedef void attribute_getter(const fortran_int *win, const fortran_int *key, MPI_Aint *value,
                              fortran_int *flag, fortran_int *error);
typedef void attribute_setter(const fortran_int *type, const fortran_int *key,
                              const MPI_Aint *value, fortran_int *error);

/* A program that was opened by dlopen has its Fortran library where RTLD_NEXT does not look. */
static void *next_binding(void **cache, const char *name)
{
    void *found = CH3RMA_READ_ONCE(*cache);
    if (found == NULL)
        found = dlsym(RTLD_NEXT, name);
    if (found == NULL)
        found = ch3rma_find_other_definition(name, dlsym(RTLD_DEFAULT, name));
    if (found == NULL) {
        ch3rma_say("the program calls %s, but has not loaded its MPI's Fortran library", name);
        abort();
    }
    CH3RMA_WRITE_ONCE(*cache, found);
    return found;
}

static void correct_attribute(MPI_Win win, int key, MPI_Aint *value)
{
    struct ch3rma_host_window *window = ch3rma_window_look_up(win);
    const int *attribute = window != NULL ? ch3rma_window_attribute(window, key) : NULL;
    if (attribute == NULL)
        return;
    if (key == MPI_WIN_BASE)
        *value = (MPI_Aint)window->base;
    else
        *value = key == MPI_WIN_SIZE ? window->size : *attribute;
}

#define WIN_GET_ATTR(name)                                                                         \
    CH3RMA_ENTRY attribute_getter name;                                                            \
    void name(const fortran_int *win, const fortran_int *key, MPI_Aint *value, fortran_int *flag,  \
              fortran_int *error)                                                                  \
    {                                                                                              \
        static void *next;                                                                         \
        ((attribute_getter *)next_binding(&next, #name))(win, key, value, flag, error);            \
        correct_attribute(WINDOW_OF(*win), *key - KEY_OFFSET, value);                              \
    }

#define TYPE_SET_ATTR(name)                                                                        \
    CH3RMA_ENTRY attribute_setter name;                                                            \
    void name(const fortran_int *type, const fortran_int *key, const MPI_Aint *value,              \
              fortran_int *error)                                                                  \
    {                                                                                              \
        static void *next;                                                                         \
        ch3rma_type_mark(TYPE_OF(*type));                                                          \
        ((attribute_setter *)next_binding(&next, #name))(type, key, value, error);                 \
    }

/* A linker drops a library that the program names nothing of, and a Fortran program names only its
 * bindings. So the library defines these too, one of which every program calls. */
#define INIT(name)                                                                                 \
    CH3RMA_ENTRY void name(fortran_int *error)                                                     \
    {                                                                                              \
        static void *next;                                                                         \
        ((__typeof__(name) *)next_binding(&next, #name))(error);                                   \
    }

#define INIT_THREAD(name)                                                                          \
    CH3RMA_ENTRY void name(const fortran_int *required, fortran_int *provided, fortran_int *error) \
    {                                                                                              \
        static void *next;                                                                         \
        ((__typeof__(name) *)next_binding(&next, #name))(required, provided, error);               \
    }

INIT(mpi_init_)
INIT(mpi_init_f08_)
INIT_THREAD(mpi_init_thread_)
INIT_THREAD(mpi_init_thread_f08_)

WIN_GET_ATTR(mpi_win_get_attr_)
WIN_GET_ATTR(pmpi_win_get_attr_)
WIN_GET_ATTR(mpi_win_get_attr_f08_)
WIN_GET_ATTR(pmpi_win_get_attr_f08_)
WIN_GET_ATTR(pmpir_win_get_attr_f08_)

TYPE_SET_ATTR(mpi_type_set_attr_)
TYPE_SET_ATTR(pmpi_type_set_attr_)
TYPE_SET_ATTR(mpi_type_set_attr_f08_)
TYPE_SET_ATTR(pmpi_type_set_attr_f08_)
TYPE_SET_ATTR(pmpir_type_set_attr_f08_)

/* Keeps each datatype's layout from its first use until MPI_Type_free, which every binding calls.
 * An attribute would do too, but costs more than a small transfer. */
#include "pmpi/datatype.h"

#include "pmpi/handle_map.h"

#include <stdlib.h>

struct type {
    struct ch3rma_map_entry entry;
    struct ch3rma_layout *layout; /* NULL before its first use */
    bool marked;
    struct ch3rma_type_note note;
};

/* Under the host lock. */
static struct ch3rma_handle_map types;
static bool lost_a_mark;

size_t ch3rma_host_builtin_bytes(MPI_Datatype type)
{
    int size = 0;
    MPI_Aint low = 0;
    MPI_Aint extent = 0;
    /* Only a call on our communicator can refuse a type without ending the job. */
    if (type == MPI_DATATYPE_NULL || PMPI_Pack_size(1, type, ch3rma_process.self, &size) ||
        PMPI_Type_size(type, &size) || PMPI_Type_get_extent(type, &low, &extent))
        return 0;
    return extent == size ? (size_t)size : 0;
}

/* NULL if there is no memory. */
static struct type *find_or_add(MPI_Datatype handle)
{
    struct type *type = ch3rma_map_find(&types, CH3RMA_HANDLE_BITS(handle));
    if (type != NULL || (type = malloc(sizeof *type)) == NULL)
        return type;
    type->layout = NULL;
    type->marked = false;
    if (ch3rma_map_add(&types, &type->entry, CH3RMA_HANDLE_BITS(handle)))
        return type;
    free(type);
    return NULL;
}

/* A send to nobody is the one public way to ask whether a handle is a committed type. */
CH3RMA_OUT_OF_LINE ch3rma_status flatten(MPI_Datatype handle, struct ch3rma_layout **layout)
{
    if (handle == MPI_DATATYPE_NULL ||
        PMPI_Send(&handle, 1, handle, MPI_PROC_NULL, 0, ch3rma_process.self) != MPI_SUCCESS)
        return CH3RMA_FAIL(CH3RMA_ERR_TYPE, "%#zx is not a datatype, or is not committed",
                           CH3RMA_HANDLE_BITS(handle));
    struct type *type = find_or_add(handle);
    if (type == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory for the table of datatypes");
    const ch3rma_status status = ch3rma_type_flatten(handle, &type->layout, &type->note);
    *layout = type->layout;
    return status;
}

ch3rma_status ch3rma_host_layout(MPI_Datatype type, struct ch3rma_layout **layout)
{
    const struct type *found = ch3rma_map_find(&types, CH3RMA_HANDLE_BITS(type));
    if (CH3RMA_UNLIKELY(found == NULL || found->layout == NULL))
        return flatten(type, layout);
    *layout = found->layout;
    return CH3RMA_OK;
}

static void release(void *entry)
{
    struct type *type = entry;
    if (type->layout != NULL)
        ch3rma_layout_release(type->layout);
    free(type);
}

/* MPICH gives out one handle again for each MPI_Type_get_contents, so a type may outlive this. A
 * mark is then lost, but no layout goes stale. */
static void forget(MPI_Datatype handle)
{
    struct type *type = ch3rma_map_find(&types, CH3RMA_HANDLE_BITS(handle));
    if (type == NULL)
        return;
    ch3rma_type_reuse_forget(handle);
    ch3rma_map_remove(&types, &type->entry);
    release(type);
}

int CH3RMA_HOST_CALL(Type_free)(MPI_Datatype *type)
{
    if (type != NULL && ch3rma_process.running) {
        ch3rma_enter();
        forget(*type);
        (void)ch3rma_leave(CH3RMA_OK);
    }
    return ch3rma_next.Type_free(type);
}

void ch3rma_datatypes_stop(void)
{
    ch3rma_map_clear(&types, release);
}

/* ---- Reuse ---- */

void ch3rma_type_mark(MPI_Datatype type)
{
    if (!ch3rma_process.running)
        return;
    ch3rma_enter();
    struct type *found = find_or_add(type);
    if (found != NULL)
        found->marked = true;
    lost_a_mark |= found == NULL;
    (void)ch3rma_leave(CH3RMA_OK);
}

CH3RMA_ENTRY int MPI_Type_set_attr(MPI_Datatype type, int key, void *value)
{
    ch3rma_type_mark(type);
    return ch3rma_next.Type_set_attr(type, key, value);
}

CH3RMA_ENTRY int MPI_Type_set_name(MPI_Datatype type, const char *name)
{
    ch3rma_type_mark(type);
    return ch3rma_next.Type_set_name(type, name);
}

bool ch3rma_host_type_is_reusable(MPI_Datatype type)
{
    const struct type *found = ch3rma_map_find(&types, CH3RMA_HANDLE_BITS(type));
    return found != NULL && found->layout != NULL && !found->marked && !lost_a_mark;
}

bool ch3rma_host_type_contents(MPI_Datatype type, struct ch3rma_type_contents *contents)
{
    const struct type *found = ch3rma_map_find(&types, CH3RMA_HANDLE_BITS(type));
    if (found == NULL || found->note.int_count == 0)
        return false;
    const struct ch3rma_type_note *note = &found->note;
    *contents = (struct ch3rma_type_contents){note->combiner, note->int_count, 1,
                                              note->ints,     &note->address,  &note->part};
    return true;
}

void ch3rma_host_type_free(MPI_Datatype *type)
{
    forget(*type);
    (void)ch3rma_next.Type_free(type); /* without attributes it cannot fail */
}

int CH3RMA_HOST_CALL(Type_commit)(MPI_Datatype *type)
{
    return ch3rma_next.Type_commit(type);
}

int CH3RMA_HOST_CALL(Type_contiguous)(int count, MPI_Datatype old, MPI_Datatype *type)
{
    return ch3rma_next.Type_contiguous(count, old, type);
}

int CH3RMA_HOST_CALL(Type_vector)(int count, int length, int stride, MPI_Datatype old,
                                  MPI_Datatype *type)
{
    return ch3rma_next.Type_vector(count, length, stride, old, type);
}

int CH3RMA_HOST_CALL(Type_create_hvector)(int count, int length, MPI_Aint stride, MPI_Datatype old,
                                          MPI_Datatype *type)
{
    return ch3rma_next.Type_create_hvector(count, length, stride, old, type);
}

int CH3RMA_HOST_CALL(Type_create_subarray)(int dimensions, const int *sizes, const int *subsizes,
                                           const int *starts, int order, MPI_Datatype old,
                                           MPI_Datatype *type)
{
    return ch3rma_next.Type_create_subarray(dimensions, sizes, subsizes, starts, order, old, type);
}

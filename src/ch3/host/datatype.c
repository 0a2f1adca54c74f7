/* Flattens each datatype at its first use, and keeps the layout until the type is freed. */
#include "ch3/host/datatype.h"

#include "ch3/host/error.h"

#include <limits.h>

/* The host seeks from the start of the type for each batch of blocks, so batches grow. */
enum { FIRST_BATCH = 128, BATCH_GROWTH = 8, LARGEST_BATCH = 512 * 1024 };

/* Under the host lock. */
static struct {
    struct ch3rma_layout *builtin[CH3RMA_BUILTINS];
    struct ch3rma_layout **derived; /* by index_of */
    size_t derived_room;
} layouts;

static bool in_use;

bool ch3rma_datatypes_are_in_use(void)
{
    return CH3RMA_READ_ONCE(in_use);
}

/* All hosts keep a builtin type's size in its handle. */
size_t ch3rma_host_builtin_bytes(MPI_Datatype type)
{
    const MPI_Datatype inner = host_inner_type(type);
    return host_is_builtin(inner) ? (uint8_t)((unsigned)inner >> CHAR_BIT) : 0;
}

/* The hosts hand out a few direct handles, then blocks of indirect ones. */
static size_t index_of(MPI_Datatype type)
{
    size_t block = HANDLE_GET_KIND(type) == HANDLE_KIND_DIRECT ? 0 : (size_t)HANDLE_BLOCK(type) + 1;
    return block * HANDLE_NUM_INDICES + (size_t)HANDLE_BLOCK_INDEX(type);
}

static bool make_room(size_t index)
{
    if (index < layouts.derived_room)
        return true;
    CH3RMA_WRITE_ONCE(in_use, true);
    size_t room = 2 * (index + 1);
    struct ch3rma_layout **grown = realloc(layouts.derived, room * sizeof(struct ch3rma_layout *));
    if (!grown)
        return false;
    for (layouts.derived = grown; layouts.derived_room < room; layouts.derived_room++)
        layouts.derived[layouts.derived_room] = NULL;
    return true;
}

static enum ch3rma_element element_of(MPI_Datatype basic)
{
    if (host_is_builtin(basic))
        return ch3rma_builtin_at(basic)->element;
    if (basic == MPI_DATATYPE_NULL)
        return CH3RMA_ELEMENT_MIXED;
    if (basic == MPI_SHORT_INT)
        return CH3RMA_ELEMENT_SHORT_INT;
    if (basic == MPI_LONG_INT)
        return CH3RMA_ELEMENT_LONG_INT;
    if (basic == MPI_FLOAT_INT)
        return CH3RMA_ELEMENT_FLOAT_INT;
    if (basic == MPI_DOUBLE_INT)
        return CH3RMA_ELEMENT_DOUBLE_INT;
    return basic == MPI_LONG_DOUBLE_INT ? CH3RMA_ELEMENT_LONG_DOUBLE_INT : CH3RMA_ELEMENT_MIXED;
}

/* Adds up to `room` blocks, from byte `*done` of the type's data on. */
static ch3rma_status add_batch(struct ch3rma_layout *layout, const host_datatype *type,
                               struct iovec *blocks, int room, MPI_Aint *done)
{
    MPI_Aint first = *done;
    int count = room;
    int error = host_type_blocks(type, first, blocks, &count);
    if (error)
        return ch3rma_error_from_host(error, "list a datatype's blocks");
    for (int i = 0; i < count; i++) {
        if (!blocks[i].iov_len)
            continue;
        ch3rma_status status =
            ch3rma_layout_add(layout, (intptr_t)blocks[i].iov_base, blocks[i].iov_len);
        if (status)
            return status;
        *done += (MPI_Aint)blocks[i].iov_len;
    }
    if (*done == first || *done > type->size)
        return CH3RMA_FAIL(CH3RMA_ERR_TYPE, "the host lists %ld bytes of a datatype that has %ld",
                           (long)*done, (long)type->size);
    return CH3RMA_OK;
}

static ch3rma_status add_blocks(struct ch3rma_layout *layout, const host_datatype *type)
{
    if (!type->size)
        return CH3RMA_OK;
    if (type->is_contig)
        return ch3rma_layout_add(layout, type->true_lb, (uint64_t)type->size);
    ch3rma_status status = CH3RMA_OK;
    if (type->contents != NULL) {
        const struct ch3rma_type_contents contents = host_type_contents(type);
        if (ch3rma_type_read(&contents, layout, &status))
            return status;
    }
    struct iovec first_blocks[FIRST_BATCH];
    MPI_Aint done = 0;
    int room = FIRST_BATCH;
    status = add_batch(layout, type, first_blocks, room, &done);
    while (!status && done < type->size) {
        room = room < LARGEST_BATCH ? room * BATCH_GROWTH : room;
        struct iovec *blocks = malloc((size_t)room * sizeof *blocks);
        if (!blocks)
            return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory to list a datatype's blocks");
        status = add_batch(layout, type, blocks, room, &done);
        free(blocks);
    }
    return status;
}

/* Stores the layout in `kept`, unless `filled` or its finishing is a failure. */
static ch3rma_status keep(struct ch3rma_layout *layout, ch3rma_status filled,
                          struct ch3rma_layout **kept)
{
    ch3rma_status status = filled ? filled : ch3rma_layout_finish(layout);
    if (!status)
        *kept = layout;
    else if (layout)
        ch3rma_layout_release(layout);
    return status;
}

/* The size comes from the handle, which also serves the markers that have none. */
static ch3rma_status flatten_builtin(MPI_Datatype type)
{
    const struct ch3rma_builtin *builtin = ch3rma_builtin_at(type);
    if (!builtin->bytes && ((unsigned)type & 0xff00))
        return CH3RMA_FAIL(CH3RMA_ERR_TYPE, "datatype %#x is unknown", (unsigned)type);
    struct ch3rma_layout *layout = NULL;
    ch3rma_status status = ch3rma_layout_begin(builtin->element, builtin->bytes, &layout);
    if (!status && builtin->bytes)
        status = ch3rma_layout_add(layout, 0, builtin->bytes);
    return keep(layout, status, &layouts.builtin[(unsigned)type % CH3RMA_BUILTINS]);
}

static ch3rma_status flatten_derived(MPI_Datatype handle)
{
    host_datatype *type = NULL;
    HOST_GET_DATATYPE(handle, type);
    if (!type || !(type->is_committed || type->basic_type == handle))
        return CH3RMA_FAIL(CH3RMA_ERR_TYPE, "datatype %#x is not committed", (unsigned)handle);
    if (!make_room(index_of(handle)))
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory for the table of datatypes");
    struct ch3rma_layout *layout = NULL;
    ch3rma_status status = ch3rma_layout_begin(element_of(type->basic_type), type->extent, &layout);
    if (!status)
        status = add_blocks(layout, type);
    return keep(layout, status, &layouts.derived[index_of(handle)]);
}

CH3RMA_INLINE struct ch3rma_layout *find(MPI_Datatype type)
{
    if (host_is_builtin(type))
        return layouts.builtin[(unsigned)type % CH3RMA_BUILTINS];
    size_t index = index_of(type);
    return index < layouts.derived_room ? layouts.derived[index] : NULL;
}

__attribute__((noinline)) static ch3rma_status flatten(MPI_Datatype type,
                                                       struct ch3rma_layout **layout)
{
    ch3rma_status status = host_is_builtin(type) ? flatten_builtin(type) : flatten_derived(type);
    *layout = find(type);
    return status;
}

ch3rma_status ch3rma_host_layout(MPI_Datatype type, struct ch3rma_layout **layout)
{
    if (HANDLE_GET_MPI_KIND(type) != HOST_DATATYPE_KIND ||
        HANDLE_GET_KIND(type) == HANDLE_KIND_INVALID)
        return CH3RMA_FAIL(CH3RMA_ERR_TYPE, "%#x is not a datatype", (unsigned)type);
    *layout = find(type);
    return *layout ? CH3RMA_OK : flatten(type, layout);
}

static bool has_layout(MPI_Datatype type)
{
    return HANDLE_GET_MPI_KIND(type) == HOST_DATATYPE_KIND && !host_is_builtin(type) &&
           HANDLE_GET_KIND(type) != HANDLE_KIND_INVALID && find(type) != NULL;
}

bool ch3rma_host_type_is_reusable(MPI_Datatype type)
{
    host_datatype *found = NULL;
    if (!has_layout(type))
        return false;
    HOST_GET_DATATYPE(type, found);
    return host_references(found) == 1 && found->attributes == NULL && found->name[0] == '\0';
}

bool ch3rma_host_type_contents(MPI_Datatype type, struct ch3rma_type_contents *contents)
{
    host_datatype *found = NULL;
    HOST_GET_DATATYPE(type, found);
    if (found == NULL || found->contents == NULL)
        return false;
    *contents = host_type_contents(found);
    return true;
}

void ch3rma_host_type_free(MPI_Datatype *type)
{
    (void)MPIR_Type_free_impl(type); /* without attributes it cannot fail */
}

static void evict(struct ch3rma_layout **kept)
{
    if (*kept)
        ch3rma_layout_release(*kept);
    *kept = NULL;
}

void ch3rma_datatype_forget(MPI_Datatype type)
{
    ch3rma_type_reuse_forget(type);
    if (!host_is_builtin(type) && index_of(type) < layouts.derived_room)
        evict(&layouts.derived[index_of(type)]);
}

void ch3rma_datatypes_stop(void)
{
    for (size_t i = 0; i < CH3RMA_BUILTINS; i++)
        evict(&layouts.builtin[i]);
    for (size_t i = 0; i < layouts.derived_room; i++)
        evict(&layouts.derived[i]);
    free(layouts.derived);
    layouts.derived = NULL;
    layouts.derived_room = 0;
}

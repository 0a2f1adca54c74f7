/* What MPICH 4.0 and 5.0 have in common. */
#ifndef CH3RMA_HOST_MPICH_H
#define CH3RMA_HOST_MPICH_H

#define HOST_IS_MPICH 1
#define HOST_ADDS_BYTES 0
#define HOST_USES_CMA 0

typedef MPIR_Comm host_comm;
typedef MPIR_Datatype host_datatype;
typedef MPIR_Errhandler host_errhandler;
typedef MPIR_Group host_group;
typedef MPIR_Info host_info;
typedef MPIR_Request host_request;
typedef MPIR_Win host_win;
typedef MPI_Aint host_collective_count;
typedef MPI_Aint host_memory_size;

#define HOST_GET_DATATYPE MPIR_Datatype_get_ptr
#define HOST_GET_GROUP MPIR_Group_get_ptr
#define HOST_GET_REQUEST MPIR_Request_get_ptr
#define HOST_GET_WIN MPIR_Win_get_ptr
#define HOST_DATATYPE_KIND MPIR_DATATYPE
#define HOST_GROUP_KIND MPIR_GROUP
#define HOST_WIN_KIND MPIR_WIN
#define HOST_INTRACOMM MPIR_COMM_KIND__INTRACOMM

static inline int host_world_rank(void)
{
    return MPIR_Process.rank;
}

static inline int host_world_size(void)
{
    return MPIR_Process.size;
}

static inline int host_node_of(int world_rank)
{
    return MPIR_Process.node_map[world_rank];
}

static inline host_win *host_win_allocate(void)
{
    host_win *win = MPIR_Handle_obj_alloc(&MPIR_Win_mem);
    if (!win)
        return NULL;
    *win = (host_win){.handle = win->handle};
    MPIR_Object_set_ref(win, 1);
    int error = 0;
    MPID_Thread_mutex_create(&win->mutex, &error);
    if (!error)
        return win;
    MPIR_Handle_obj_free(&MPIR_Win_mem, win);
    return NULL;
}

static inline void host_win_release(host_win *win)
{
    int error = 0;
    MPID_Thread_mutex_destroy(&win->mutex, &error);
    MPIR_Object_set_ref(win, 0);
    MPIR_Handle_obj_free(&MPIR_Win_mem, win);
}

static inline void host_errhandler_release(host_errhandler *handler)
{
    (void)MPIR_Errhandler_free_impl(handler); /* cannot fail */
}

/* One reference is the application's; completion drops the other. */
static inline host_request *host_request_create(void)
{
    host_request *request = MPIR_Request_create(MPIR_REQUEST_KIND__RMA);
    if (request)
        MPIR_Object_set_ref(request, 2);
    return request;
}

static inline void host_request_release(host_request *request)
{
    MPIR_Request_free(request);
}

static inline int host_progress_test(void)
{
    return MPID_Progress_test(NULL);
}

static inline struct ch3rma_type_contents host_type_contents(const host_datatype *type)
{
    MPIR_Datatype_contents *contents = type->contents;
    int *ints = NULL;
    MPI_Aint *addresses = NULL;
    MPI_Aint *counts = NULL;
    MPI_Datatype *types = NULL;
    MPIR_Datatype_access_contents(contents, &ints, &addresses, &counts, &types);
    return (struct ch3rma_type_contents){contents->combiner,
                                         (int)contents->nr_ints,
                                         (int)contents->nr_types,
                                         ints,
                                         addresses,
                                         types};
}

static inline int host_references(host_datatype *type)
{
    return MPIR_Object_get_ref(type);
}

/* Lists the blocks of one item from byte `first` of its data on. `count` comes in as the room. */
static inline int host_type_blocks(const host_datatype *type, MPI_Aint first, struct iovec *blocks,
                                   int *count)
{
    MPI_Aint listed = 0;
    MPI_Aint bytes = 0;
    int error = MPIR_Typerep_to_iov(NULL, 1, type->handle, first, blocks, *count,
                                    type->size - first, &listed, &bytes);
    *count = (int)listed;
    return error;
}

#endif

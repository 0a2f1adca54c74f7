/* MVAPICH2 2.3.7 with the mrail channel. */
#ifndef CH3RMA_HOST_MVAPICH2_H
#define CH3RMA_HOST_MVAPICH2_H

#define HOST_IS_MVAPICH2 1

/* MPI forbids arithmetic on MPI_BYTE, but this host's own tests do it. */
#define HOST_ADDS_BYTES 1
#define HOST_USES_CMA 1
#define HOST_DEFAULTS_TO_SELF 0

typedef MPID_Comm host_comm;
typedef MPID_Datatype host_datatype;
typedef MPID_Errhandler host_errhandler;
typedef MPID_Group host_group;
typedef MPID_Info host_info;
typedef MPID_Request host_request;
typedef MPID_Win host_win;
typedef int host_collective_count;
typedef int host_count;
typedef int host_unit;
typedef size_t host_memory_size;

#define HOST_GET_DATATYPE MPID_Datatype_get_ptr
#define HOST_GET_GROUP MPID_Group_get_ptr
#define HOST_GET_REQUEST MPID_Request_get_ptr
#define HOST_GET_WIN MPID_Win_get_ptr
#define HOST_DATATYPE_KIND MPID_DATATYPE
#define HOST_GROUP_KIND MPID_GROUP
#define HOST_WIN_KIND MPID_WIN
#define HOST_INTRACOMM MPID_INTRACOMM
/* The plain algorithms. The tuned ones soon give a communicator helpers of its own, which take
 * context IDs and descriptors for as long as it lives. */
#define HOST_COLLECTIVE(name, ...) MPIR_##name(__VA_ARGS__, &(MPIR_Errflag_t){MPIR_ERR_NONE})

static inline MPI_Datatype host_inner_type(MPI_Datatype builtin)
{
    return builtin;
}

static inline void host_comm_inherit(host_comm *stub, const host_comm *comm)
{
    (void)stub;
    (void)comm;
}

/* Processes of this job are numbered as in MPI_COMM_WORLD; all others lie beyond. */
static inline uint64_t host_comm_process(host_comm *comm, int rank)
{
    return (uint64_t)comm->dev.vcrt->vcr_table[rank]->lpid;
}

static inline uint64_t host_group_process(host_group *group, int rank)
{
    return (uint64_t)group->lrank_to_lpid[rank].lpid;
}

static inline int host_world_rank(void)
{
    return MPIR_Process.comm_world->rank;
}

static inline int host_world_size(void)
{
    return MPIR_Process.comm_world->local_size;
}

static inline int host_node_of(int world_rank)
{
    MPID_Node_id_t node = 0;
    (void)MPID_Get_node_id(MPIR_Process.comm_world, world_rank, &node); /* cannot fail */
    return node;
}

static inline host_win *host_win_allocate(void)
{
    host_win *win = MPIU_Handle_obj_alloc(&MPID_Win_mem);
    if (!win)
        return NULL;
    *win = (host_win){.handle = win->handle};
    MPIU_Object_set_ref(win, 1);
    return win;
}

static inline void host_win_release(host_win *win)
{
    MPIU_Object_set_ref(win, 0);
    MPIU_Handle_obj_free(&MPID_Win_mem, win);
}

static inline void host_errhandler_release(host_errhandler *handler)
{
    int in_use = 0;
    MPIR_Errhandler_release_ref(handler, &in_use);
    if (!in_use)
        MPIU_Handle_obj_free(&MPID_Errhandler_mem, handler);
}

/* One reference is the application's; completion drops the other. */
static inline host_request *host_request_create(void)
{
    host_request *request = MPID_Request_create();
    if (request) {
        /* This host's MPI_Testall takes a request of its window kind for an internal error. */
        request->kind = MPID_COLL_REQUEST;
        MPIU_Object_set_ref(request, 2);
    }
    return request;
}

static inline void host_request_release(host_request *request)
{
    MPID_Request_release(request);
}

static inline int host_progress_test(void)
{
    return MPIDI_CH3I_Progress_test();
}

/* Types, integers and addresses follow the header, each from a multiple of 8 bytes. */
static inline struct ch3rma_type_contents host_type_contents(const host_datatype *type)
{
    const MPID_Datatype_contents *contents = type->contents;
    const MPI_Datatype *types =
        (const void *)((const char *)contents + (sizeof *contents + 7) / 8 * 8);
    const int *ints = types + (contents->nr_types + 1) / 2 * 2;
    const MPI_Aint *addresses = (const void *)(ints + (contents->nr_ints + 1) / 2 * 2);
    return (struct ch3rma_type_contents){
        contents->combiner, contents->nr_ints, contents->nr_types, ints, addresses, types};
}

static inline int host_references(host_datatype *type)
{
    return MPIU_Object_get_ref(type);
}

/* Lists the blocks of one item from byte `first` of its data on. `count` comes in as the room. */
static inline int host_type_blocks(const host_datatype *type, MPI_Aint first, struct iovec *blocks,
                                   int *count)
{
    MPID_Segment segment;
    MPI_Aint last = type->size;
    int error = MPID_Segment_init(NULL, 1, type->handle, &segment, 0);
    if (!error)
        MPID_Segment_pack_vector(&segment, first, &last, blocks, count);
    return error;
}

#endif

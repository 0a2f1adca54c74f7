#include "ch3/host/comm.h"

#include "ch3/host/error.h"
#include "ch3/host/process.h"

DIVERT(MPIDI_CH3I_Comm_destroy_hook);

enum { BUCKETS = 256, NO_RANK = -1 };

static struct ch3rma_comm *buckets[BUCKETS];

/* The link that leads to the communicator's entry, or the empty one where it belongs. */
static struct ch3rma_comm **link_to(const host_comm *original)
{
    struct ch3rma_comm **link = &buckets[(unsigned)original->handle % BUCKETS];
    while (*link && (*link)->original != original)
        link = &(*link)->next;
    return link;
}

/* ---- From processes to ranks ---- */

/* The slot that holds the process's rank, or the empty one where it belongs. */
static int *slot_of(const struct ch3rma_comm *comm, host_comm *members, uint64_t process)
{
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t mask = (UINT64_C(1) << comm->slot_bits) - 1;
    uint64_t slot = process * golden_ratio >> (64 - comm->slot_bits);
    while (comm->slots[slot] != NO_RANK && host_comm_process(members, comm->slots[slot]) != process)
        slot = (slot + 1) & mask;
    return &comm->slots[slot];
}

static bool is_consecutive(host_comm *members)
{
    for (int rank = 1; rank < members->local_size; rank++)
        if (host_comm_process(members, rank) != host_comm_process(members, 0) + (uint64_t)rank)
            return false;
    return true;
}

static bool index_ranks(struct ch3rma_comm *comm, host_comm *members)
{
    comm->first_process = host_comm_process(members, 0);
    if (is_consecutive(members))
        return true;
    size_t slots = 1;
    for (; slots < 2 * (size_t)members->local_size; slots *= 2)
        comm->slot_bits++;
    comm->slots = malloc(slots * sizeof *comm->slots);
    if (!comm->slots)
        return false;
    for (size_t slot = 0; slot < slots; slot++)
        comm->slots[slot] = NO_RANK;
    for (int rank = 0; rank < members->local_size; rank++)
        *slot_of(comm, members, host_comm_process(members, rank)) = rank;
    return true;
}

void ch3rma_comm_translate(const struct ch3rma_comm *comm, host_group *group, int *ranks)
{
    for (int member = 0; member < group->size; member++) {
        uint64_t process = host_group_process(group, member);
        uint64_t offset = process - comm->first_process;
        if (comm->slots)
            ranks[member] = *slot_of(comm, comm->copy, process);
        else
            ranks[member] = offset < (uint64_t)comm->copy->local_size ? (int)offset : NO_RANK;
    }
}

/* ---- Entries ---- */

static struct ch3rma_comm *new_entry(host_comm *original)
{
    struct ch3rma_comm *comm = calloc(1, sizeof *comm);
    if (!comm || !index_ranks(comm, original)) {
        free(comm);
        return NULL;
    }
    comm->original = original;
    return comm;
}

static void release_copy(struct ch3rma_comm *comm)
{
    if (comm->copy)
        (void)MPIR_Comm_release(comm->copy); /* fails only in an attribute's callback; has none */
    comm->copy = NULL;
}

static void destroy_if_unused(struct ch3rma_comm *comm)
{
    if (comm->original || comm->windows)
        return;
    for (int shared = 0; shared < 2; shared++)
        if (comm->kinds[shared].team)
            ch3rma_team_release(comm->kinds[shared].team);
    release_copy(comm);
    free(comm->slots);
    free(comm);
}

static void drop(struct ch3rma_comm **link)
{
    struct ch3rma_comm *comm = *link;
    *link = comm->next;
    comm->original = NULL;
    destroy_if_unused(comm);
}

/* The copy takes no attributes, so the application's callbacks never see it. */
static ch3rma_status make_copy(host_comm *original, host_comm **copy)
{
    int error = host_comm_copy(original, copy);
    if (!error)
        return CH3RMA_OK;
    *copy = NULL;
    return ch3rma_error_from_host(error, "copy the communicator");
}

/* Later windows skip these collectives, so every rank must have an entry, or none. */
static ch3rma_status enter(host_comm *original, struct ch3rma_comm **entered)
{
    host_comm *copy = NULL;
    ch3rma_status status = make_copy(original, &copy);
    if (status)
        return status;
    struct ch3rma_comm *comm = new_entry(original);
    int64_t failed = comm ? NO_RANK : original->rank;
    status = ch3rma_host_maximum((struct ch3rma_host_comm *)copy, &failed, 1);
    if (!status && comm && failed == NO_RANK) {
        comm->copy = copy;
        *link_to(original) = comm;
        *entered = comm;
        return CH3RMA_OK;
    }
    (void)MPIR_Comm_release(copy);
    if (comm)
        free(comm->slots);
    free(comm);
    return status ? status
                  : CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "rank %d is out of memory", (int)failed);
}

static const char *find_obstacle(host_comm *members)
{
    for (int rank = 0; rank < members->local_size; rank++)
        if (host_comm_process(members, rank) >= (uint64_t)host_world_size())
            return "the communicator joins several jobs";
    return ch3rma_process_start();
}

static ch3rma_status form_team(struct ch3rma_comm *comm, bool shared)
{
    ch3rma_status status = comm->copy ? CH3RMA_OK : make_copy(comm->original, &comm->copy);
    if (status)
        return status;
    struct ch3rma_team_request request = {.comm = (struct ch3rma_host_comm *)comm->copy,
                                          .rank = comm->original->rank,
                                          .size = comm->original->local_size,
                                          .shared = shared,
                                          .obstacle = find_obstacle(comm->original)};
    struct ch3rma_team *team = NULL;
    status = ch3rma_team_create(&request, &team);
    comm->kinds[shared].team = status ? NULL : team;
    comm->kinds[shared].declined = status == CH3RMA_DECLINED;
    if (status && !comm->kinds[!shared].team)
        release_copy(comm); /* the host has few context ids */
    return status;
}

ch3rma_status ch3rma_comm_acquire(host_comm *original, bool shared, struct ch3rma_comm **acquired)
{
    (void)ch3rma_process_start();
    struct ch3rma_comm *comm = *link_to(original);
    ch3rma_status status = comm ? CH3RMA_OK : enter(original, &comm);
    if (status)
        return status;
    if (comm->kinds[shared].declined)
        return CH3RMA_DECLINED;
    status = comm->kinds[shared].team ? CH3RMA_OK : form_team(comm, shared);
    if (status)
        return status;
    comm->windows++;
    *acquired = comm;
    return CH3RMA_OK;
}

void ch3rma_comm_release(struct ch3rma_comm *comm)
{
    comm->windows--;
    destroy_if_unused(comm);
}

void ch3rma_comms_stop(void)
{
    for (int bucket = 0; bucket < BUCKETS; bucket++)
        while (buckets[bucket])
            drop(&buckets[bucket]);
}

int OURS(MPIDI_CH3I_Comm_destroy_hook)(host_comm *original)
{
    struct ch3rma_comm **link = link_to(original);
    if (*link)
        drop(link);
    return STOCK(MPIDI_CH3I_Comm_destroy_hook)(original);
}

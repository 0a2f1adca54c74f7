#include "run.h"

#include "../../src/util/tsan.h"
#include "failure.h"

#include <pthread.h>
#include <sched.h>
#include <string.h>

enum { ANY = -1 };

/* The steps from `first` to before `end` that one thread takes. */
struct share {
    const struct program *program;
    struct window *windows;
    int first, end;
    int window, strand; /* or ANY */
};

static void open_epoch_with_group(const struct window *window, const struct step *step)
{
    int members[MAX_RANKS];
    int count = 0;
    MPI_Group whole;
    MPI_Group group;
    for (int rank = window->ranks - 1; rank >= 0; rank--)
        if (step->group >> rank & 1)
            members[count++] = rank;
    MPI_Comm_group(window->comm, &whole);
    MPI_Group_incl(whole, count, members, &group);
    (step->action == POST ? MPI_Win_post : MPI_Win_start)(group, step->assertions, window->win);
    MPI_Group_free(&group);
    MPI_Group_free(&whole);
}

static void close_exposure(MPI_Win win, bool polling)
{
    if (!polling)
        MPI_Win_wait(win);
    for (int done = !polling; !done;) {
        MPI_Win_test(win, &done);
        if (!done)
            sched_yield();
    }
}

static void synchronise_with_all(MPI_Win win, const struct step *step)
{
    if (step->action == LOCK)
        MPI_Win_lock_all(step->assertions, win);
    else if (step->action == UNLOCK)
        MPI_Win_unlock_all(win);
    else if (step->action == FLUSH)
        MPI_Win_flush_all(win);
    else
        MPI_Win_flush_local_all(win);
}

static void synchronise_with_one(MPI_Win win, const struct step *step)
{
    if (step->action == LOCK)
        MPI_Win_lock(step->exclusive ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, step->peer,
                     step->assertions, win);
    else if (step->action == UNLOCK)
        MPI_Win_unlock(step->peer, win);
    else if (step->action == FLUSH)
        MPI_Win_flush(step->peer, win);
    else
        MPI_Win_flush_local(step->peer, win);
}

static void take_step(struct window *window, const struct step *step)
{
    const struct patch *patch = &step->patch;
    switch (step->action) {
    case ISSUE:
        issue(window, step->transfer);
        break;
    case RETIRE:
        check_and_retire(step->transfer, step->polling);
        break;
    case LOAD:
        expect_same("a load", window->base + patch->offset, patch->data, patch->bytes);
        break;
    case STORE:
        memcpy(window->base + patch->offset, patch->data, patch->bytes);
        break;
    case FENCE:
        MPI_Win_fence(step->assertions, window->win);
        break;
    case POST:
    case START:
        open_epoch_with_group(window, step);
        break;
    case COMPLETE:
        MPI_Win_complete(window->win);
        break;
    case WAIT:
        close_exposure(window->win, step->polling);
        break;
    case SYNC:
        MPI_Win_sync(window->win);
        break;
    case SEND:
        CH3RMA_ORDER_IN_RANK(); /* a message may let the peer overwrite what was just loaded */
        MPI_Send(NULL, 0, MPI_BYTE, step->peer, 0, window->comm);
        break;
    case RECEIVE:
        MPI_Recv(NULL, 0, MPI_BYTE, step->peer, 0, window->comm, MPI_STATUS_IGNORE);
        break;
    case BARRIER:
        CH3RMA_ORDER_IN_RANK();
        MPI_Barrier(window->comm);
        break;
    case REATTACH:
        window_reattach(window);
        break;
    case VISIT_LEDGER:
        visit_ledger(window, step);
        break;
    case DRAW_TICKETS:
        draw_tickets(window, step);
        break;
    case CHECK_TICKETS:
        check_tickets(window, step);
        break;
    default:
        (step->peer == EVERY_RANK ? synchronise_with_all : synchronise_with_one)(window->win, step);
    }
}

static void *run_share(void *argument);

/* One thread for each window, or for each strand. */
static void run_in_threads(struct share whole, int count, bool by_window)
{
    pthread_t threads[MAX_WINDOWS + STRANDS];
    struct share shares[MAX_WINDOWS + STRANDS];
    for (int i = 0; i < count; i++) {
        shares[i] = whole;
        *(by_window ? &shares[i].window : &shares[i].strand) = i;
        if (pthread_create(&threads[i], NULL, run_share, &shares[i]))
            fail("cannot start a thread");
    }
    for (int i = 0; i < count; i++)
        if (pthread_join(threads[i], NULL))
            fail("cannot join a thread");
}

static bool belongs_to(const struct share *share, const struct step *step)
{
    return (step->rank == EVERY_RANK || step->rank == share->windows[step->window].self) &&
           (share->window == ANY || share->window == step->window) &&
           (share->strand == ANY || share->strand == step->strand);
}

static void *run_share(void *argument)
{
    const struct share *share = argument;
    for (int i = share->first; i < share->end; i++) {
        const struct step *step = &share->program->steps.list[i];
        if (!belongs_to(share, step))
            continue;
        failure_note_step(i);
        if (step->action == FORK) {
            struct share forked = *share;
            forked.first = i + 1;
            forked.end = forked.first + step->count;
            run_in_threads(forked, STRANDS, false);
            i += step->count;
        } else {
            take_step(&share->windows[step->window], step);
        }
    }
    return NULL;
}

void run(const struct job *job, const struct program *program, const MPI_Comm *comms)
{
    struct window windows[MAX_WINDOWS];
    struct share whole = {program, windows, 0, program->steps.count, ANY, ANY};
    for (int i = 0; i < program->window_count; i++) {
        windows[i] = (struct window){.plan = &program->windows[i], .comm = comms[i]};
        window_open(&windows[i], job);
    }
    if (program->thread_per_window)
        run_in_threads(whole, program->window_count, true);
    else
        run_share(&whole);
    failure_note_step(program->steps.count);
    for (int i = 0; i < program->window_count; i++)
        window_check_and_close(&windows[i]);
}

/* Drives the gate (shm/gate.h) of a window that spans nodes. The agents of the nodes' first ranks
 * form a binary tree. Reports go up it and phases down, in datagrams, so it needs no connection.
 * Each datagram has its sender's whole state, and is repeated until that no longer matters.
 *
 * All under the winlist lock. */
#ifndef CH3RMA_AGENT_GATE_TREE_H
#define CH3RMA_AGENT_GATE_TREE_H

#include "gen2/net.h"
#include "winlist/winlist.h"

enum { CH3RMA_TREE_PARENT, CH3RMA_TREE_LINKS = 3 }; /* the others are children */

struct ch3rma_gate_peer {
    struct ch3rma_net_address address;
    int rank;        /* negative if there is none */
    uint32_t number; /* its own for the window */
};

/* For a node's first rank. False if there is no memory. */
bool ch3rma_gate_tree_open(struct ch3rma_exposure *exposure,
                           const struct ch3rma_gate_peer links[CH3RMA_TREE_LINKS]);

/* Afterwards the agent touches no neighbour's control block. Does nothing if it is not open. */
void ch3rma_gate_tree_close(struct ch3rma_exposure *exposure);

/* For any rank that has taken a ticket, while its node's gate is not driven. It may be lost. */
void ch3rma_gate_tree_wake(const struct ch3rma_exposure *exposure,
                           const struct ch3rma_gate_peer *first_rank);

void ch3rma_gate_tree_receive(const void *bytes);

/* Ranks leave without telling the agent, so this returns the nanoseconds after which it should be
 * called again, or 0 if every gate is at rest. */
uint64_t ch3rma_gate_trees_advance(void);

#endif

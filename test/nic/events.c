/* Asynchronous events, and names for messages. Events go to one context: of the first device to
 * have a domain, the one that last made one. */
#include "nic.h"
#include "strict_nic.h"

#include <stdlib.h>
#include <sys/eventfd.h>

struct event {
    struct ibv_async_event report;
    struct queue_pair *pair;
    struct event *next;
};

static struct ibv_context *listener;
static struct event *events;

void events_open(struct ibv_context *context)
{
    if (context == listener || (listener != NULL && listener->device != context->device))
        return;
    events_close(listener);
    listener = context;
}

void events_close(struct ibv_context *context)
{
    if (context != listener)
        return;
    while (events != NULL) {
        struct event *next = events->next;
        free(events);
        events = next;
    }
    listener = NULL;
}

void event_raise(enum ibv_event_type type, struct queue_pair *pair)
{
    if (listener == NULL)
        return;
    struct event *event = malloc(sizeof *event);
    if (event == NULL)
        give_up("out of memory");
    *event = (struct event){.report = {.event_type = type, .element.port_num = PORT}, .pair = pair};
    if (pair != NULL)
        event->report.element.qp = &pair->verbs;
    struct event **end = &events;
    while (*end != NULL)
        end = &(*end)->next;
    *end = event;
    (void)eventfd_write(listener->async_fd, 1);
}

void events_withdraw(const struct queue_pair *pair)
{
    for (struct event **link = &events; *link != NULL;) {
        struct event *event = *link;
        if (event->pair == pair) {
            *link = event->next;
            free(event);
        } else {
            link = &event->next;
        }
    }
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *report)
{
    if (call_fails(__func__)) {
        errno = EIO;
        return -1;
    }
    struct event *event = NULL;
    while (event == NULL) { /* a withdrawn event leaves its tick behind */
        eventfd_t tick;
        if (eventfd_read(context->async_fd, &tick) != 0)
            return -1;
        nic_lock();
        event = events;
        if (event != NULL)
            events = event->next;
        if (event != NULL && event->pair != NULL)
            event->pair->unacknowledged++;
        nic_unlock();
    }
    *report = event->report;
    free(event);
    return 0;
}

void ibv_ack_async_event(struct ibv_async_event *report)
{
    if (report->event_type == IBV_EVENT_PORT_ERR || report->event_type == IBV_EVENT_PORT_ACTIVE)
        return;
    nic_lock();
    struct queue_pair *pair = (struct queue_pair *)report->element.qp;
    REQUIRE(pair->unacknowledged > 0, "an event is acknowledged twice");
    pair->unacknowledged--;
    nic_unlock();
}

void link_cut(void)
{
    if (home == NULL)
        give_up("there is no link to cut: no device is open");
    if (!atomic_exchange(&home->cut, true)) {
        say("injected: the link is cut");
        event_raise(IBV_EVENT_PORT_ERR, NULL);
    }
}

void strict_nic_cut_link(void)
{
    nic_lock();
    link_cut();
    nic_unlock();
}

void strict_nic_restore_link(void)
{
    nic_lock();
    if (home != NULL && atomic_exchange(&home->cut, false))
        event_raise(IBV_EVENT_PORT_ACTIVE, NULL);
    nic_unlock();
}

const char *ibv_event_type_str(enum ibv_event_type type)
{
    if (type == IBV_EVENT_PORT_ACTIVE)
        return "port active";
    return type == IBV_EVENT_PORT_ERR ? "port error" : "queue pair has no more receives";
}

const char *ibv_port_state_str(enum ibv_port_state state)
{
    return state == IBV_PORT_ACTIVE ? "active" : "down";
}

const char *ibv_wc_status_str(enum ibv_wc_status status)
{
    switch (status) {
    case IBV_WC_SUCCESS:
        return "success";
    case IBV_WC_WR_FLUSH_ERR:
        return "request flushed";
    case IBV_WC_REM_ACCESS_ERR:
        return "remote access error";
    case IBV_WC_RETRY_EXC_ERR:
        return "retries exceeded";
    case IBV_WC_RNR_RETRY_EXC_ERR:
        return "receiver-not-ready retries exceeded";
    default:
        return "general error";
    }
}

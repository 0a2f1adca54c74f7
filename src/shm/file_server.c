#include "shm/file_server.h"

#include "util/proc.h"
#include "util/thread.h"

#include <errno.h>
#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { PATIENCE_MS = 1000, NONE = -1 };

struct address {
    struct sockaddr_un name;
    socklen_t bytes;
};

/* A request has a descriptor's number. Its answer has 0 and the descriptor, or an errno value. */
struct message {
    int32_t number;
    int descriptor;
    bool from_this_user;
    struct address sender;
};

union ancillary {
    struct cmsghdr alignment;
    char bytes[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(sizeof(int))];
};

/* Set under the host lock, while the thread does not run. */
static struct {
    int socket;
    int32_t id;
    bool has_fork_handler;
    struct ch3rma_thread thread;
} server = {.socket = NONE};

/* ---- Sockets ---- */

/* A name that starts with a zero is abstract: it goes with the socket. */
static struct address address_of(int32_t id)
{
    struct address address = {.name.sun_family = AF_UNIX};
    const int length = snprintf(address.name.sun_path + 1, sizeof address.name.sun_path - 1,
                                "ch3rma-%08x", (unsigned)id);
    address.bytes = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    return address;
}

static int close_keeping_errno(int descriptor)
{
    const int error = errno;
    (void)close(descriptor);
    errno = error;
    return NONE;
}

/* One that asks for credentials also gets a name of the kernel's choice, if it has none. */
static int open_socket(void)
{
    const int on = 1;
    const int made = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (made < 0 || setsockopt(made, SOL_SOCKET, SO_PASSCRED, &on, sizeof on) == 0)
        return made;
    return close_keeping_errno(made);
}

static int connect_to(int32_t id)
{
    const struct address address = address_of(id);
    const int made = open_socket();
    if (made < 0 || connect(made, (const struct sockaddr *)&address.name, address.bytes) == 0)
        return made;
    return close_keeping_errno(made);
}

static bool await(int socket, short events, int milliseconds)
{
    int ready = 0;
    do
        ready = poll(&(struct pollfd){.fd = socket, .events = events}, 1, milliseconds);
    while (ready < 0 && errno == EINTR);
    if (ready == 0)
        errno = ETIMEDOUT;
    return ready > 0;
}

static bool send_message(int socket, const struct address *to, int32_t number, int descriptor)
{
    union ancillary ancillary = {0};
    struct msghdr header = {.msg_name = to == NULL ? NULL : (void *)&to->name,
                            .msg_namelen = to == NULL ? 0 : to->bytes,
                            .msg_iov = &(struct iovec){&number, sizeof number},
                            .msg_iovlen = 1};
    if (descriptor != NONE) {
        header.msg_control = &ancillary;
        header.msg_controllen = CMSG_SPACE(sizeof descriptor);
        ancillary.alignment.cmsg_len = CMSG_LEN(sizeof descriptor);
        ancillary.alignment.cmsg_level = SOL_SOCKET;
        ancillary.alignment.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&ancillary.alignment), &descriptor, sizeof descriptor);
    }
    return sendmsg(socket, &header, MSG_NOSIGNAL) == sizeof number;
}

/* The kernel closes any descriptor for which there is no room. */
static bool receive_message(int socket, bool takes_descriptor, struct message *message)
{
    union ancillary ancillary;
    *message = (struct message){.descriptor = NONE};
    struct msghdr header = {.msg_name = &message->sender.name,
                            .msg_namelen = sizeof message->sender.name,
                            .msg_iov = &(struct iovec){&message->number, sizeof message->number},
                            .msg_iovlen = 1,
                            .msg_control = &ancillary,
                            .msg_controllen = CMSG_SPACE(sizeof(struct ucred)) +
                                              (takes_descriptor ? CMSG_LEN(sizeof(int)) : 0)};
    if (recvmsg(socket, &header, MSG_CMSG_CLOEXEC) < 0)
        return false;
    message->sender.bytes = header.msg_namelen;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&header); part; part = CMSG_NXTHDR(&header, part)) {
        struct ucred sender;
        if (part->cmsg_type == SCM_RIGHTS) {
            memcpy(&message->descriptor, CMSG_DATA(part), sizeof message->descriptor);
        } else if (part->cmsg_type == SCM_CREDENTIALS) {
            memcpy(&sender, CMSG_DATA(part), sizeof sender);
            message->from_this_user = sender.uid == getuid();
        }
    }
    return true;
}

/* ---- The server ---- */

static bool is_engines_file(int32_t descriptor)
{
    static const char prefix[] = "/memfd:ch3rma";
    char path[sizeof "/proc/self/fd/-2147483648"];
    char target[sizeof prefix] = "";
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    return readlink(path, target, sizeof target - 1) > 0 && strcmp(target, prefix) == 0;
}

static void answer(const struct message *request)
{
    int32_t error = EACCES;
    if (request->from_this_user && !is_engines_file(request->number))
        error = EBADF;
    else if (request->from_this_user)
        error = send_message(server.socket, &request->sender, 0, request->number) ? 0 : errno;
    if (error != 0)
        (void)send_message(server.socket, &request->sender, error, NONE); /* or it times out */
}

static void serve(const struct ch3rma_thread *self)
{
    struct message request;
    while (await(server.socket, POLLIN, -1), !ch3rma_thread_must_stop(self))
        if (receive_message(server.socket, false, &request))
            answer(&request);
}

static void wake_thread(void)
{
    (void)shutdown(server.socket, SHUT_RDWR); /* cannot fail on a Unix socket */
}

/* Also in a forked child, whose copy would make a dead parent look alive. */
static void close_socket(void)
{
    if (server.socket != NONE)
        (void)close(server.socket);
    server.socket = NONE;
}

/* Every user that a namespace does not map appears there under one id. */
static bool looks_like_strangers(void)
{
    return getuid() == ch3rma_read_number("/proc/sys/kernel/overflowuid", "") &&
           ch3rma_is_in_user_namespace();
}

static int listen_somewhere(void)
{
    if (!server.has_fork_handler && (errno = pthread_atfork(NULL, NULL, close_socket)) != 0)
        return NONE;
    server.has_fork_handler = true;
    if (getrandom(&server.id, sizeof server.id, 0) != sizeof server.id)
        return NONE;
    server.id |= INT32_MIN;
    const struct address address = address_of(server.id);
    const int made = open_socket();
    if (made < 0 || bind(made, (const struct sockaddr *)&address.name, address.bytes) == 0)
        return made;
    return close_keeping_errno(made);
}

ch3rma_status ch3rma_file_server_start(int32_t *id)
{
    if (!server.thread.running) {
        if (looks_like_strangers())
            return CH3RMA_FAIL(CH3RMA_ERR_OTHER,
                               "a rank's user namespace cannot tell its user from others");
        server.socket = listen_somewhere();
        if (server.socket == NONE)
            return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "cannot offer shared memory on a Unix socket: %s",
                               strerror(errno));
        const ch3rma_status status = ch3rma_thread_start(&server.thread, "ch3rma-files", serve);
        if (status != CH3RMA_OK) {
            close_socket();
            return status;
        }
    }
    *id = server.id;
    return CH3RMA_OK;
}

void ch3rma_file_server_stop(void)
{
    if (server.thread.running)
        ch3rma_thread_stop(&server.thread, wake_thread);
    close_socket();
}

/* ---- Its clients ---- */

static bool ask(int client, int32_t descriptor, struct message *reply)
{
    while (!send_message(client, NULL, descriptor, NONE))
        if (errno != EAGAIN || !await(client, POLLOUT, PATIENCE_MS))
            return false;
    return await(client, POLLIN, PATIENCE_MS) && receive_message(client, true, reply);
}

int ch3rma_file_server_fetch(int32_t id, int32_t descriptor)
{
    struct message reply;
    const int client = connect_to(id);
    if (client < 0)
        return NONE;
    const bool answered = ask(client, descriptor, &reply);
    (void)close_keeping_errno(client);
    if (!answered)
        return NONE;
    errno = !reply.from_this_user ? EACCES : (reply.number != 0 ? reply.number : EMFILE);
    if (reply.from_this_user || reply.descriptor == NONE)
        return reply.descriptor;
    return close_keeping_errno(reply.descriptor);
}

/* If the question fails, a job is not ended on a guess. */
bool ch3rma_file_server_lives(int32_t id)
{
    const int client = connect_to(id);
    if (client >= 0)
        (void)close(client);
    return client >= 0 || errno != ECONNREFUSED;
}

/* The file server hands the engine's own files to its own user, for as long as its process lives.
 */
#include "pinning/replacements.h"
#include "run_cases.h"
#include "shm/file.h"
#include "shm/file_server.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { BYTES = 4096, STRANGER = 4242 };

static struct ch3rma_file file;

static void serve_a_file(void)
{
    ck_assert_int_eq(ch3rma_file_create(BYTES, &file.descriptor), CH3RMA_OK);
    ck_assert_int_eq(ch3rma_file_server_start(&file.process), CH3RMA_OK);
    ck_assert_int_eq(pwrite(file.descriptor, "x", 1, 0), 1);
}

static bool is_refused(struct ch3rma_file wanted, int error)
{
    return ch3rma_file_open(wanted) < 0 && errno == error;
}

START_TEST(only_files_of_the_engine_are_handed_out)
{
    void *memory = NULL;
    ck_assert_int_eq(ch3rma_file_map(file, 0, BYTES, 0, &memory), CH3RMA_OK);
    ck_assert_int_eq(*(char *)memory, 'x');
    ck_assert(is_refused((struct ch3rma_file){file.process, memfd_create("own", 0)}, EBADF));
    ck_assert(is_refused((struct ch3rma_file){file.process, STDERR_FILENO}, EBADF));
    ck_assert(is_refused((struct ch3rma_file){file.process, -1}, EBADF));
}
END_TEST

/* It asks without the engine's client, whose own check would hide a server that had none. */
static bool gets_descriptor(void)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    char ancillary[CMSG_SPACE(sizeof(int))];
    int32_t number = file.descriptor;
    struct msghdr answer = {.msg_iov = &(struct iovec){&number, sizeof number},
                            .msg_iovlen = 1,
                            .msg_control = ancillary,
                            .msg_controllen = sizeof ancillary};
    const int client = socket(AF_UNIX, SOCK_DGRAM, 0);
    MUST(bind(client, (struct sockaddr *)&name, sizeof name.sun_family) == 0);
    const int length = sprintf(name.sun_path + 1, "ch3rma-%08x", (unsigned)file.process);
    MUST(sendto(client, &number, sizeof number, 0, (struct sockaddr *)&name,
                (socklen_t)(sizeof name.sun_family + 1 + (size_t)length)) > 0);
    MUST(recvmsg(client, &answer, 0) > 0);
    return answer.msg_controllen != 0;
}

START_TEST(another_user_gets_nothing)
{
    const pid_t child = fork();
    if (child == 0) {
        MUST(gets_descriptor() && setuid(STRANGER) == 0);
        _exit(gets_descriptor() || !is_refused(file, EACCES));
    }
    await_child(child);
}
END_TEST

START_TEST(a_forked_child_does_not_keep_it_alive)
{
    int ready[2];
    char byte = 0;
    MUST(pipe(ready) == 0);
    const pid_t child = fork();
    if (child == 0)
        _exit(write(ready[1], &byte, 1) != 1 || pause());
    MUST(read(ready[0], &byte, 1) == 1);
    ck_assert(ch3rma_process_lives(file.process));
    ch3rma_file_server_stop();
    const bool lives = ch3rma_process_lives(file.process);
    MUST(kill(child, SIGKILL) == 0);
    ck_assert(!lives && is_refused(file, ECONNREFUSED));
}
END_TEST

static bool can_change_user(void)
{
    int status = -1;
    const pid_t child = fork();
    if (child == 0)
        _exit(setuid(STRANGER) != 0);
    return waitpid(child, &status, 0) == child && status == 0;
}

int main(void)
{
    TCase *cases = tcase_create("file server");
    tcase_add_checked_fixture(cases, serve_a_file, ch3rma_file_server_stop);
    tcase_add_test(cases, only_files_of_the_engine_are_handed_out);
    tcase_add_test(cases, a_forked_child_does_not_keep_it_alive);
    if (can_change_user())
        tcase_add_test(cases, another_user_gets_nothing);
    else
        puts("another_user_gets_nothing is left out: only root can change its user");
    return run_cases("file server", cases);
}

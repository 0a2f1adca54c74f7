/* usage: deny_userfaultfd PROGRAM ARGUMENT...
 * Runs a program for which userfaultfd fails as it does under Docker's default seccomp profile. */
#include "deny.h"

int main(int argc, char **argv)
{
    return run_denied(SYS_userfaultfd, SYS_userfaultfd, argc, argv);
}

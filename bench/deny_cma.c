/* usage: deny_cma PROGRAM ARGUMENT...
 * Runs a program for which cross-memory attach fails, as it does in a container or under Yama. */
#include "../test/pinning/deny.h"

int main(int argc, char **argv)
{
    return run_denied(SYS_process_vm_readv, SYS_process_vm_writev, argc, argv);
}

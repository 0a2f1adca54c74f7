# shellcheck shell=bash
# What the suites for Debian's MPI programs share. The programs run as Debian built them.
# shellcheck source=test/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# need_debian_programs FOLDER PACKAGE...: unpacks them, and sets up launch to run them.
need_debian_programs() {
    if [[ ! -e $MPI_PREFIX/lib/libmpich.so.12 ]]; then
        skip all "$MPI_PREFIX/lib has no libmpich.so.12, the name that Debian's programs ask for"
        exit 0
    fi
    cached "$1" unpack_debian "${@:2}" || exit
    libraries=$1/usr/lib/$(gcc -print-multiarch)
    if [[ -x $MPI_PREFIX/bin/ch3rma-run ]]; then
        export LAUNCHER=ch3rma-run LD_LIBRARY_PATH=$libraries
    else
        LD_LIBRARY_PATH+=:$libraries
    fi
}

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

# Many of OpenCoarrays' tests are written for a certain number of images.
images_for() {
    case $1 in
    issue-511-*) echo 1 ;;
    sendget_* | strided_sendget | convert-before-put | teams_subset | get_communicator) echo 3 ;;
    sync_image_ring_* | asynchronous_* | issue-422-send-get | static_event_*) echo 3 ;;
    co_broadcast_alloc_mixed) echo 2 ;;
    co_* | random_init | get_with_vector_index | allocatable_p2p_* | image_*) echo 4 ;;
    teams_coarray_*) echo 5 ;;
    async_comp_alloc) echo 6 ;;
    sync* | *_syncimages | team_number | atomics | *_barrier_proc | source-alloc-* | issue-49* | issue-48*) echo 8 ;;
    *) echo 2 ;;
    esac
}

# nwchem_energy PROGRAM METHOD FOLDER ROUTE RANKS
nwchem_energy() (
    rm -rf "$3" && mkdir "$3" && cd "$3" || exit
    launch "$4" "$5" "$1" "$ROOT/test/nwchem/$2.nw" >output || { tail -n 30 output >&2; exit 1; }
    awk -v line="^ *Total ${2^^} energy *[=:]" '$0 ~ line { energy = $NF } END { print energy; exit !energy }' output
)

# shellcheck shell=bash
# What every script in test/suites sources. A suite reports each test on one line that starts with
# "pass", "FAIL" or "skip"; maint/check counts those. A suite also runs by itself.
#
# It is given, or defaults to:
#   ROOT        the checkout            BUILD_DIR   objects and logs (build/)
#   MPI_PREFIX  the MPI under test      FULL        1 for the long form
#   ONLY        a pattern of test names SLICE       I/N: every Nth test, from the Ith
#   SUBSET      a second pattern, by which one suite runs a part of another
#   LIMIT       seconds for one test; set it for a call, as in LIMIT=300 check ...
# and keeps its files in WORK, which is also its current folder.
set -uo pipefail
# shellcheck source=maint/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../maint/lib.sh"

: "${SUITE_FILE:=$(realpath "$0")}" # only once: the second time, the folder has changed
SUITE=${0##*/}
BUILD_DIR=$(realpath -m "${BUILD_DIR:-$ROOT/build}")
MPI_PREFIX=$(realpath -m "${MPI_PREFIX:-$BUILD_DIR/prefix}")
WORK=$BUILD_DIR/check/$SUITE
NIC_DIR=$BUILD_DIR/test/nic
# shellcheck disable=SC2034 # for the suites: the strict NIC's profiles of real devices that we serve
DEVICES=(mlx5 hfi1 bnxt_re irdma)
: "${FULL:=0}" "${LIMIT:=120}" "${ONLY:=}" "${SLICE:=1/1}" "${PASSED_BEFORE:=}" "${IN_GUEST:=0}"
export BUILD_DIR MPI_PREFIX FULL CH3RMA_REQUIRE=1
export LD_LIBRARY_PATH=$MPI_PREFIX/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
mkdir -p "$WORK" && cd "$WORK" || exit

# Tests run more ranks than there are cores, so a rank that waits must give way at once.
export ONE_SESSION=$BUILD_DIR/check/one_session.so GIVE_WAY=$BUILD_DIR/check/give_way.so
for shim in "$ONE_SESSION" "$GIVE_WAY"; do
    source=$ROOT/test/probe/$(basename "$shim" .so).c
    if [[ ! $shim -nt $source ]] && ((!IN_GUEST)); then
        gcc -D_GNU_SOURCE -shared -fPIC -o "$shim.$$" "$source" && mv "$shim.$$" "$shim" || exit
    fi
done
unset shim source

# hwloc's plug-ins slow every start, by seconds in the guest, and leak.
export HWLOC_PLUGINS_PATH=/nonexistent

# A folder of maint/preload's holds another MPI with the library preloaded, and a list of its own.
skip_lists=("$ROOT/test/skips") preloaded=''
[[ ! -e $MPI_PREFIX/host ]] || skip_lists+=("$MPI_PREFIX/skips") preloaded=$(<"$MPI_PREFIX/name")

failures=0 offered=0
trap 'exit $(($? ? $? : failures > 0))' EXIT

pass() { echo "pass $SUITE/$1${2:+ ($2)}"; }

# skip NAME REASON
skip() { ! selected "$1" || echo "skip $SUITE/$1 ($2)"; }

# fail NAME REASON [LOG]
fail() {
    failures=$((failures + 1))
    echo "FAIL $SUITE/$1 ($2)"
    [[ ! ${3-} ]] || { grep -a '[[:alpha:]]' "$3" | head -n 12 | cut -c1-240; echo "see $3"; } | sed 's/^/    /'
}

# selected NAME: whether ONLY, SUBSET, SLICE and maint/check --resume want this test. Ask once for each.
selected() {
    [[ $SUITE/$1 =~ $ONLY || ! $ONLY ]] || return
    [[ $SUITE/$1 =~ ${SUBSET:-.} ]] || return
    ((offered++ % ${SLICE#*/} + 1 == ${SLICE%/*})) || return
    [[ ! $PASSED_BEFORE ]] || ! grep -qxF "$SUITE/$1" "$PASSED_BEFORE"
}

# excused NAME: reports a skip if test/skips lists the test, unless NO_SKIPS is set.
excused() {
    [[ ! ${NO_SKIPS-} ]] && awk -v name="$SUITE/$1" '/^[^#]/ && name ~ "^(" $1 ")$" {
        $1 = ""; print "skip " name " (" substr($0, 2) ")"; found = 1; exit } END { exit !found }' "${skip_lists[@]}"
}

# check NAME PROGRAM ARGUMENT...: passes if it exits with 0 within LIMIT, and prints a line that
# matches EXPECT if that is set. Status 77 skips, with the last line as the reason.
# PROGRAM may be a function; it runs under set -e and sees the suite's lower-case variables.
check() {
    local test_name=$1 test_log=$WORK/${1//[^[:alnum:]._=-]/_}.log test_start=$SECONDS test_status=0
    shift
    selected "$test_name" || return 0
    ! excused "$test_name" || return 0
    if [[ $(type -t "$1") == function ]]; then
        # timeout needs a process, so the function runs in a new shell that knows what this one does.
        {
            declare -f
            compgen -v | grep -E '^([a-z]|(WORK|NIC_DIR|LIMIT|IN_GUEST|SUITE)$)' |
                while read -r variable; do declare -p "$variable"; done
            echo 'set -euo pipefail; "$@"'
        } >"${test_log%.log}.sh"
        set -- bash "${test_log%.log}.sh" "$@"
    fi
    timeout -k 5 "$LIMIT" "$@" </dev/null >"$test_log" 2>&1 || test_status=$?
    if ((test_status == 77)); then
        echo "skip $SUITE/$test_name ($(tail -n 1 "$test_log"))"
    elif ((test_status == 124)); then
        fail "$test_name" "no end after $LIMIT s" "$test_log"
    elif ((test_status)); then
        fail "$test_name" "exit status $test_status" "$test_log"
    elif [[ ${EXPECT-} ]] && ! grep -aqE "$EXPECT" "$test_log"; then
        fail "$test_name" "printed no '$EXPECT'" "$test_log"
    else
        pass "$test_name" "$((SECONDS - test_start)) s"
    fi
}

# launch ROUTE RANKS PROGRAM ARGUMENT...: runs an MPI job. The routes:
#   shm     one node
#   nic     the strict NIC, every other rank remote
#   mixed   the strict NIC, two ranks a node
#   rxe     in the guest: ranks dealt in turn to its two nodes
#   stock   one node, with the engine turned off
# With PLAIN=1 the job runs as a user's does, without the two shims.
launch() {
    local route=$1 ranks=$2 settings=() hosts=() shims=()
    shift 2
    case $route in
    shm) ;;
    nic) settings=(CH3RMA_TRANSPORT=verbs) ;;
    mixed) settings=("MPIR_CVAR_NUM_CLIQUES=$(((ranks + 1) / 2))" MPIR_CVAR_CLIQUES_BY_BLOCK=1) ;;
    rxe) hosts=(-hosts "node0,node1" -bind-to none) ;;
    stock) settings=(CH3RMA_ENABLE=0 CH3RMA_REQUIRE=0 CASE_TRANSPORT=none) ;;
    *) die "no route called $route" ;;
    esac
    [[ $route != mixed || ! -x $MPI_PREFIX/bin/mpiname ]] || { echo "MVAPICH2 cannot split a node"; return 77; }
    [[ $route != mixed || $preloaded != openmpi-* ]] || { echo "Open MPI cannot split a node"; return 77; }
    if [[ $route == nic || $route == mixed ]]; then
        [[ ! -e $MPI_PREFIX/host/lib/libibverbs.so.1 ]] ||
            { echo "the host needs its own libibverbs, whose place the strict NIC would take"; return 77; }
        [[ -e $NIC_DIR/libibverbs.so.1 ]] || die "the strict NIC is not built; call need_nic"
        settings+=("LD_LIBRARY_PATH=$NIC_DIR:$LD_LIBRARY_PATH")
    fi
    if ((!${PLAIN:-0})); then
        settings+=("LD_PRELOAD=$ONE_SESSION")
        shims=(-genv LD_PRELOAD "${LD_PRELOAD:+$LD_PRELOAD:}$GIVE_WAY")
    fi
    env "${settings[@]}" "$MPI_PREFIX/bin/${LAUNCHER:-mpiexec}" "${shims[@]}" "${hosts[@]}" -n "$ranks" "$@"
}

# launch_may_abort ROUTE RANKS PROGRAM ARGUMENT...: as launch, but the ranks' standard error goes
# through the file "err", since Hydra now and then drops the output of a job that aborts.
launch_may_abort() {
    local writer=(sh -c 'exec "$@" 2>>err' -) status=0
    local rewritten=("$1" "$2" "${writer[@]}")
    shift 2
    while (($#)); do
        if [[ $1 == : ]]; then rewritten+=("${@:1:3}" "${writer[@]}") && shift 3; else rewritten+=("$1") && shift; fi
    done
    : >err
    launch "${rewritten[@]}" || status=$?
    cat err >&2
    return "$status"
}

# check_mpi NAME ROUTE RANKS PROGRAM ARGUMENT...: passes if the job ends well with " No Errors".
check_mpi() { EXPECT=${EXPECT:-'^ No [Ee]rrors'} check "$1" launch "${@:2}"; }

# need TARGET...: makes targets of Makefile.am in BUILD_DIR, or ends the suite.
need() {
    ((IN_GUEST)) || "$ROOT/maint/build" --build-dir "$BUILD_DIR" "$@" >"$WORK/make.log" 2>&1 ||
        { fail build "cannot make $*" "$WORK/make.log"; exit 1; }
}

# MVAPICH2 insists on librdmacm, which cannot load beside the strict NIC: it gets one with no devices.
need_nic() {
    need test/nic/libibverbs.so.1
    [[ -x $MPI_PREFIX/bin/mpiname ]] || return 0
    export MV2_LIBRDMACM_PATH=$WORK/no_rdmacm.so
    grep -aoE 'rdma_[a-z_]+' "$MPI_PREFIX/lib/libmpi.so" | sort -u | sed 's/.*/void *&(void) { return 0; }/' |
        gcc -shared -fPIC -x c -o "$MV2_LIBRDMACM_PATH" - || exit
}

# mpi_program NAME FILE.c... [FLAG...]: compiles with the MPI under test, unless the files and the
# headers are unchanged, and prints the program's path.
mpi_program() {
    local program
    program=$BUILD_DIR/programs/$(digest <<<"$MPI_PREFIX")/$1
    shift
    if ((!IN_GUEST)) && [[ ! -x $program || $(find_newer "$program" "$@" "${1%/*}"/*.h "$ROOT"/test/*/*.h) ]]; then
        mkdir -p "${program%/*}"
        "$MPI_PREFIX/bin/mpicc" -std=c11 -D_GNU_SOURCE -O2 -g -Wall -Wextra -pthread -I"$ROOT/test" \
            -o "$program.$$" "$@" -lm >&2 && mv "$program.$$" "$program" || return
    fi
    echo "$program"
}

# find_newer FILE WORD...: prints the words that name files newer than FILE.
find_newer() {
    local word
    for word in "${@:2}"; do [[ ! $word -nt $1 ]] || echo "$word"; done
}

# sample N: all of its input under FULL, else every Nth line.
sample() { awk -v n=$((FULL ? 1 : $1)) '(NR - 1) % n == 0'; }

# ranks_of FILE.c: the number after "ranks:" in its head comment.
ranks_of() { sed -n 's/.*ranks: *\([0-9][0-9]*\).*/\1/p' "$1" | head -n 1; }

# enter_guest [OPTION...]: starts this suite again inside maint/rxe-guest and ends with its status;
# in there it returns at once. Build what is needed first: in the guest need and mpi_program only
# print paths. Only writes below BUILD_DIR are kept.
enter_guest() {
    ((!IN_GUEST)) || return 0
    local carried
    mapfile -t carried < <(env | grep -E '^(CH3RMA|MV2|CASE|MPIR_CVAR|RMABENCH)_|^(HOME|NO_SKIPS|MPICH_LIMIT|XDG_CACHE_HOME|MPICH_TESTS)=')
    cd "$BUILD_DIR" && "$ROOT/maint/rxe-guest" "$@" -- env "${carried[@]}" IN_GUEST=1 FULL="$FULL" \
        BUILD_DIR="$BUILD_DIR" MPI_PREFIX="$MPI_PREFIX" ONLY="$ONLY" SLICE="$SLICE" \
        PASSED_BEFORE="$PASSED_BEFORE" "$SUITE_FILE"
    exit
}

# shellcheck shell=bash
# Builds MPICH's own RMA tests and runs the rows of their lists.
# MPICH_TESTS names another host's test/mpi folder, for use with maint/check --mpi.
# shellcheck source=test/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

MPICH_FOLDERS=(rma errors/rma threads/rma) mpich_fortran=--disable-fortran
if [[ -x $MPI_PREFIX/bin/mpif77 && ! $preloaded ]]; then
    MPICH_FOLDERS+=(f77/rma) mpich_fortran=--enable-fortran=f77
    # MPICH 5's tests cannot be asked for that language alone.
    ! grep -qs enable_fortran=auto "${MPICH_TESTS-}/configure" || mpich_fortran=--enable-fortran=auto
fi

compile_mpich_tests() {
    local folder source=$MPICH_TESTS strict=()
    [[ $preloaded != openmpi-* ]] || strict=(--enable-strictmpi CPPFLAGS=-DOMPI_OMIT_MPI1_COMPAT_DECLS=0)
    # A host built in its own tree has configured that folder, so it cannot be built from elsewhere.
    if [[ -e $source/config.status ]]; then
        cp -a "$source/." . && find . \( -name '*.o' -o -name '*.lo' \) -delete || return
        source=.
    fi
    "$source/configure" --with-mpi="$MPI_PREFIX" "$mpich_fortran" "${strict[@]}" --disable-cxx --enable-threads \
        --disable-maintainer-mode --disable-dependency-tracking --disable-shared \
        CFLAGS=-O1 FFLAGS='-O1 -w -fallow-argument-mismatch' || return
    for folder in dtpools util "${MPICH_FOLDERS[@]}"; do
        [[ ! -d $folder ]] || make -k -j"$JOBS" -C "$folder" || return
    done
    ((${#strict[@]} == 0)) || make -C rma aint aint_collattach # standard since MPI-3.1
}

# The programs link libmpi dynamically, so one build serves every graft with the same mpi.h.
# Debian's MPICH has that too, but another name for its library.
need_mpich_tests() {
    [[ ${MPICH_TESTS-} ]] || MPICH_TESTS=$("$ROOT/maint/host")/source/test/mpi || exit
    export MPICH_TESTS
    mpich_programs=$CACHE/mpich-tests-$({
        echo "$MPICH_TESTS$preloaded"
        cat "$MPI_PREFIX/include/mpi.h"
        "$MPI_PREFIX/bin/mpicc" -show 2>&1 | { grep -oE -- '-fsanitize\S*' || true; }
    } | digest)
    ((IN_GUEST)) || cached "$mpich_programs" compile_mpich_tests || exit
    [[ $preloaded ]] || ldd "$mpich_programs/rma/test1" | grep -F " => $MPI_PREFIX/lib/libmpi.so" >/dev/null ||
        die "the programs in $mpich_programs do not load $MPI_PREFIX/lib/libmpi.so"
}

# mpich_rows FOLDER/LIST...: prints the active rows as "NAME FOLDER/PROGRAM RANKS WORD...".
# A name is the program, the ranks, and its place among the rows that share those.
mpich_rows() {
    local list file
    for list; do
        file=$mpich_programs/$list
        [[ -f $file ]] || file=$MPICH_TESTS/$list
        awk -v folder="${list%/*}" -v kind="${list##*testlist}" '{ sub(/#.*/, "") } NF {
            $1 = folder "/" $1
            name = $1 kind "-" $2
            print name (seen[name]++ ? "-" seen[name] : ""), $0 }' "$file" || die "no list $list"
    done
}

# As MPICH's own runner does, this takes anything beside the verdict for a failure.
run_mpich_test() {
    local output
    output=$(mktemp)
    launch "$@" 2>&1 | tee "$output"
    local verdict
    verdict=$(tr -d '[:space:]' <"$output")
    rm "$output"
    [[ $verdict == No[Ee]rrors ]]
}

# check_mpich_row ROUTE NAME FOLDER/PROGRAM RANKS WORD...
check_mpich_row() {
    local route=$1 name=$1/$2 program=$mpich_programs/$3 ranks=$4 word seconds=180 settings=() arguments=()
    [[ $3 != errors/* ]] || settings=(CH3RMA_CHECKS=strict)
    for word in "${@:5}"; do
        case $word in
        arg=*) arguments+=("${word#*=}") ;;
        env=*) settings+=("${word#*=}") ;;
        timeLimit=*) seconds=${word#*=} ;;
        mem=* | lock=* | mpiversion=2.* | mpiversion=3.[01]) ;; # every host has MPI-3.1
        *) skip "$name" "the list asks for $word"; return ;;
        esac
    done
    LIMIT=${MPICH_LIMIT:-$((seconds * ${MPICH_SLOWDOWN:-1}))} check "$name" \
        run_mpich_test "$route" "$ranks" env "${settings[@]}" "$program" "${arguments[@]}"
}

# check_mpich_rows ROUTE: runs the rows on its input.
check_mpich_rows() {
    local row
    while read -ra row; do check_mpich_row "$1" "${row[@]}"; done
}

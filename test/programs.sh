# shellcheck shell=bash
# Runs the programs in test/mpi.
# shellcheck source=test/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

build_and_launch() {
    local program
    program=$(mpi_program "$(basename "$2" .c)" "$2")
    launch "$1" "$(ranks_of "$2")" "$program"
}

# check_programs ROUTE FILE.c...
check_programs() {
    local route=$1 file
    for file in "${@:2}"; do
        EXPECT='^ No Errors' check "$route/$(basename "$file" .c)" build_and_launch "$route" "$file"
    done
}

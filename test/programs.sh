# shellcheck shell=bash
# Runs the programs in test/mpi as their head comments say; docs/testing.md lists the keys.
# shellcheck source=test/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# head_values FILE.c KEY: the value of each line " * KEY: VALUE".
head_values() { sed -n "s/^ \* $2: //p" "$1"; }

# runs_on ROUTE FILE.c
runs_on() {
    local routes
    routes=$(head_values "$2" routes)
    case $1 in
    stock) [[ $(head_values "$2" stock) == passes ]]; return ;;
    mixed) (($(ranks_of "$2") > 2)) || return ;; # two ranks on a node are one node again
    esac
    [[ ! $routes || " $routes " == *" $1 "* ]]
}

# build_and_launch ROUTE FILE.c [NAME=VALUE...]: these settings outrank the file's. WRAPPER starts each rank.
build_and_launch() (
    local route=$1 file=$2 program setting output wanted=0 found status=0
    runs_on "$route" "$file" || { echo "it is not written for the route $route"; exit 77; }
    program=$(mpi_program "$(basename "$file" .c)" "$file") || exit
    [[ $(head_values "$file" fallback) != allowed ]] || unset CH3RMA_REQUIRE
    for setting in $(head_values "$file" setting) "${@:3}"; do export "${setting?}"; done
    output=$(mktemp)
    # shellcheck disable=SC2086 # several words
    launch "$route" "$(ranks_of "$file")" ${WRAPPER-} "$program" 2>&1 | tee "$output" || status=$?
    found=$(grep -ac '^ch3rma: tolerated ' "$output") || true
    rm "$output"
    ((status == 0)) || exit "$status"
    [[ $route == stock || $(head_values "$file" tolerated) != yes ]] || wanted=1
    [[ $(head_values "$file" tolerated) != maybe ]] || wanted=$((found > 0))
    ((found == wanted)) || { echo "$found lines say what was tolerated, not $wanted"; exit 1; }
)

# check_programs ROUTE FILE.c...: those that are written for the route, each with all its settings.
check_programs() {
    local route=$1 file name settings
    for file in "${@:2}"; do
        runs_on "$route" "$file" || continue
        name=$route/$(basename "$file" .c)
        EXPECT='^ No Errors' check "$name" build_and_launch "$route" "$file"
        [[ $route != stock ]] || continue
        while read -ra settings; do
            EXPECT='^ No Errors' check "$name$(printf '/%s' "${settings[@]}")" \
                build_and_launch "$route" "$file" "${settings[@]}"
        done < <(head_values "$file" 'also with')
    done
}

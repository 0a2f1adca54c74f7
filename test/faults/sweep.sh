# shellcheck shell=bash
# Runs the tour again and again, with one more step of a fault each time.

# ends_well LOG ROUTE ARGUMENT...: the tour gives right answers or a clean error, and prints which.
ends_well() {
    local log=$1 route=$2 status=0
    shift 2
    MPIEXEC_TIMEOUT=20 launch "$route" "$([[ $route == mixed ]] && echo 3 || echo 2)" "${tour:?}" "$@" \
        >"$log" 2>&1 || status=$?
    ! grep -aqE 'wrong:|leak:|breach:|Assertion|Sanitizer|TIMED OUT|signal (6|7|11)\b' "$log" || return
    if grep -aq '^outcome: aborted' "$log"; then
        echo aborted
    elif ((status == 0)) && grep -aq '^outcome: error' "$log"; then
        echo error
    elif ((status == 0)) && grep -aq '^outcome: right' "$log"; then
        grep -aq '^transport: none' "$log" && echo fallback || echo right
    else
        return 1
    fi
}

# as_expected LOG OUTCOME: test/faults/expected allows all that the injected fault led to.
as_expected() {
    local fault
    fault=$(sed -n 's/the link/the_link/; s/.*injected: \([[:alnum:]_]*\).*/\1/p;T;q' "$1")
    ! { sed -n "s/^failed: /$fault /p" "$1"; [[ $2 != fallback ]] || echo "$fault fallback"; } | sort -u |
        grep -vxEf <(grep '^[^#]' "$ROOT/test/faults/expected") | sed 's/^/unexpected: /' | grep .
}

# Prints a log's first lines, with the engine's addresses as places in the source.
explain() {
    local line
    grep -av '^transport:' "$1" | grep -a '[[:alpha:]]' | sed -n 1,6p | cut -c1-300 | while read -r line; do
        [[ ! $line =~ \ at\ (0x[0-9a-f]+)$ ]] ||
            line+=" $(addr2line -sfipe "$MPI_PREFIX/lib/libmpi.so.12" "${BASH_REMATCH[1]}" | tr -d '\n')"
        echo "    $line"
    done
}

# expect OUTCOMES ROUTE ARGUMENT...
expect() {
    local outcome
    outcome=$(ends_well "$WORK/once.out" "${@:2}") || outcome=broken
    cat "$WORK/once.out"
    [[ $outcome =~ ^($1)$ ]] || { echo "the outcome is $outcome, not $1"; return 1; }
}

# sweep ROUTE VARIABLE PREFIX GROWTH: sets VARIABLE to PREFIX and N, from 1 until no fault is
# injected any more. N grows by 1, and by GROWTH percent. Appends each outcome to $outcomes.
sweep() {
    local route=$1 variable=$2 prefix=$3 growth=$4 n outcome log
    for ((n = 1; n < 100000; n += 1 + n * growth / 100)); do
        log=$WORK/$route.${FAULT_RANK:-}${STRICT_NIC_RANK:-}.$variable.$prefix$n.out
        outcome=$(export "$variable=$prefix$n" && ends_well "$log" "$route") || outcome=broken
        as_expected "$log" "$outcome" || outcome=broken
        if [[ $outcome == broken ]]; then
            echo "$variable=$prefix$n on $route: see $log"
            explain "$log"
        fi
        if ! grep -aq 'injected:' "$log"; then
            [[ $outcome == right ]] || { echo "$outcome with no fault: see $log"; outcomes+=(broken); }
            return
        fi
        outcomes+=("$outcome")
        [[ $outcome == broken ]] || rm "$log"
    done
}

# Fails if any run was broken, or if there was none.
sum_up() {
    echo "outcomes:$(printf '%s\n' "${outcomes[@]}" | sort | uniq -c | tr -s ' \n' ' ')"
    ((${#outcomes[@]})) && [[ " ${outcomes[*]} " != *' broken '* ]]
}

# sweep_calls ROUTE RANK REQUIRE
sweep_calls() {
    local outcomes=()
    FAULT_RANK=$2 CH3RMA_REQUIRE=$3 FAULT_PER_SITE=$((FULL ? 32 : 1)) sweep "$1" FAULT_AT '' 0
    sum_up
}

# sweep_verbs ROUTE RANK REQUIRE GROWTH VERB...
sweep_verbs() {
    local outcomes=() verb
    for verb in "${@:5}"; do
        STRICT_NIC_RANK=$2 CH3RMA_REQUIRE=$3 sweep "$1" STRICT_NIC_FAIL "$verb:" "$4"
    done
    sum_up
}

# sweep_cuts ROUTE RANK GROWTH
sweep_cuts() {
    local outcomes=()
    STRICT_NIC_RANK=$2 sweep "$1" STRICT_NIC_CUT_AT '' "$3"
    sum_up
}

# sweep_descriptors ROUTE: from no spare descriptor, which must be an error, until there are enough.
sweep_descriptors() {
    local outcomes=() spare outcome=''
    for ((spare = 0; spare < 32; spare++)); do
        outcome=$(ends_well "$WORK/descriptors.$1.$spare.out" "$1" descriptors $spare) ||
            { outcome=broken; echo "$spare spare:"; explain "$WORK/descriptors.$1.$spare.out"; }
        outcomes+=("$outcome")
        [[ $outcome != right ]] || break
    done
    sum_up && [[ ${outcomes[0]} == error && $outcome == right ]]
}

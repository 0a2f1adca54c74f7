# shellcheck shell=bash
# Runs the checker. A seed's batch decides the job's setup, so a route and a seed replay a failure.
# shellcheck source=test/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

# Ranks, the strict NIC's profile, and an option or setting. `device` is each of DEVICES in turn.
setups=(
    '4 device STRICT_NIC_MISCHIEF=60 STRICT_NIC_DELAY_US=1000 CH3RMA_SHARE_PAGES=yes'
    '3 tiny CH3RMA_SHARE_PAGES=no'
    '2 tight CH3RMA_SHARE_PAGES=yes --forks'
    '3 device --threads CH3RMA_SHARE_PAGES=yes --forks'
    '3 tight CH3RMA_CMA=no CH3RMA_USERFAULTFD=no'
    '2 device CH3RMA_REPORT=report.json STRICT_NIC_DEVICE=soft-roce'
    '4 tight --threads CH3RMA_SHARE_PAGES=no CH3RMA_QUEUE_PAIRS=4'
    '3 device CH3RMA_PIN_LIMIT=4M CH3RMA_QUEUE_PAIRS=2 STRICT_NIC_ORDER=relaxed'
    '3 roomy CH3RMA_HINTS=acc_single_intrinsic=true CH3RMA_CHECKS=loose' # its programs break the hint
    '3 device CH3RMA_RAILS=3 CH3RMA_QUEUE_PAIRS=12 CH3RMA_PIN_LIMIT=1G STRICT_NIC_MEMLOCK=0x40000000 STRICT_NIC_PORTS=lanes=4/lanes=4/lanes=2,latency_us=3000 STRICT_NIC_MISCHIEF=60 STRICT_NIC_DELAY_US=1000'
)
devices=("${DEVICES[@]}")
# shellcheck disable=SC2034 # for the suites
SETUPS=${#setups[@]}
BATCH=250
export BATCH

build_checker() { checker=$(mpi_program checker "$ROOT"/test/checker/*.c) || exit; }

# run_seeds ROUTE FIRST COUNT [OPTION...]: all in one batch.
run_seeds() {
    local route=$1 batch=$(($2 / BATCH)) ranks profile words word options=("${@:4}")
    read -r ranks profile words <<<"${setups[batch % ${#setups[@]}]}"
    [[ $profile != device ]] || profile=${devices[(batch / 2 + batch / ${#setups[@]}) % ${#devices[@]}]}
    for word in $words; do
        [[ $word != --forks || $route == shm ]] || continue # only there are pages shared
        if [[ $word == --* ]]; then options+=("$word"); else local -x "$word"; fi
    done
    [[ $route != mixed ]] || ((ranks > 2)) || ranks=3 # or it is one node again
    [[ $route != stock ]] || options+=(--stock)
    STRICT_NIC_PROFILE=$profile STRICT_NIC_SEED=$batch CHECKER_REPLAY="ONLY=/$route/ test/suites/checker" \
        launch "$route" "$ranks" "$checker" "${options[@]}" "$2" "$3"
}

# check_seeds ROUTE FIRST COUNT [OPTION...]
check_seeds() { EXPECT='^ No Errors' check "$1/seeds_$2_to_$(($2 + $3 - 1))" run_seeds "$@"; }

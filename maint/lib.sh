# shellcheck shell=bash
# What the scripts in maint/ and test/ share: messages, logged steps, Debian packages, the cache.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/ch3rma
JOBS=${JOBS:-$(nproc)}
NEUTRAL_PREFIX=/nonexistent/ch3rma # the host is configured for this, and then relocated
export ROOT CACHE JOBS NEUTRAL_PREFIX

say() { echo "$*" >&2; }

die() {
    say "${0##*/}: $*"
    exit 1
}

# Prints the comment at the head of the running script.
usage() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"; }

# Prints a short digest of its input.
digest() { sha256sum | cut -c1-12; }

# quietly LOG COMMAND...: keeps the output in LOG and shows its end if COMMAND fails.
quietly() {
    local log=$1
    shift
    "$@" >"$log" 2>&1 </dev/null && return
    tail -n 30 "$log" >&2
    die "failed: $* (the whole log is $log)"
}

# step TITLE LOG COMMAND...: as quietly, with a title and a dot for every ten seconds.
step() {
    local title=$1 start=$SECONDS job ticks=0
    shift
    printf '%s ' "$title" >&2
    quietly "$@" &
    job=$!
    while kill -0 "$job" 2>/dev/null; do
        sleep 0.2
        ((++ticks % 50)) || printf . >&2
    done
    wait "$job" || exit
    say " $((SECONDS - start)) s"
}

# Make and MPICH's compiler wrappers split paths at spaces.
need_plain_path() {
    [[ $1 =~ ^/[[:alnum:]/._+@~-]*$ ]] ||
        die "cannot use '$1': MPICH needs an absolute path of letters, digits and /._+@~- only"
}

# lock FILE: waits for other runs to leave FILE, and holds it until this shell exits.
lock() {
    local fd
    mkdir -p "${1%/*}"
    exec {fd}>"$1"
    flock -w 5 "$fd" && return
    say "Waiting for another run that holds $1"
    flock "$fd"
}

# need_packages NAME...: installs the Debian packages that are missing, or lists them and fails.
need_packages() {
    local name missing=() as_root=()
    if ! command -v dpkg-query >/dev/null; then
        say "Not a Debian system: relying on your equivalents of $*"
        return
    fi
    local installed
    installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null) || true
    for name; do grep -qxF "installed $name" <<<"$installed" || missing+=("$name"); done
    ((${#missing[@]})) || return 0
    if ((EUID)); then
        as_root=(sudo)
        { command -v sudo >/dev/null && sudo -v; } || die "please install: ${missing[*]}"
    fi
    mkdir -p "$CACHE"
    step "Updating the package lists" "$CACHE/apt.log" "${as_root[@]}" apt-get update
    step "Installing ${missing[*]}" "$CACHE/apt.log" "${as_root[@]}" \
        env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        -o DPkg::Lock::Timeout=300 "${missing[@]}"
}

# private_apt deb|deb-src ARGUMENT...: runs apt on the system's own Debian mirror with lists of our
# own, so it needs no root and the system's sources stay as they are. DEBIAN_ARCH picks another CPU.
private_apt() {
    local kind=$1 state=$CACHE/apt/$1${DEBIAN_ARCH:+-$DEBIAN_ARCH} tool=apt-get options=()
    shift
    [[ $1 != depends ]] || tool=apt-cache
    command -v "$tool" >/dev/null || return
    mkdir -p "$state/lists/partial" "$state/parts"
    apt-get indextargets --no-release-info --format "$kind \$(REPO_URI) \$(RELEASE) main" \
        'Component: main' | grep -E '/debian(-security)?/ ' | sort -u >"$state/sources.$$" || return
    mv "$state/sources.$$" "$state/sources.list"
    [[ ! ${DEBIAN_ARCH-} ]] || options=(-o "APT::Architecture=$DEBIAN_ARCH"
        -o "APT::Architectures=$DEBIAN_ARCH" -o Dir::State::status=/dev/null)
    flock "$state/lock" "$tool" -q -o "Dir::Etc::SourceList=$state/sources.list" \
        -o "Dir::Etc::SourceParts=$state/parts" -o "Dir::State::Lists=$state/lists" \
        -o "Dir::Cache=$state" -o "APT::Sandbox::User=$(id -un)" "${options[@]}" "$@"
}

# debian_files deb|deb-src FOLDER PACKAGE...: downloads binary or source packages into FOLDER.
debian_files() {
    local kind=$1 folder=$2 fetch=(download)
    shift 2
    [[ $kind == deb ]] || fetch=(source --download-only)
    mkdir -p "$folder"
    private_apt "$kind" update && (cd "$folder" && private_apt "$kind" "${fetch[@]}" "$@")
}

# cached FOLDER FUNCTION ARGUMENT...: unless FOLDER is complete, runs FUNCTION in it, empty, to
# fill it. The output goes to FOLDER.log.
cached() (
    local folder=$1
    shift
    lock "$folder.lock"
    [[ ! -e $folder/.complete ]] || exit 0
    rm -rf "$folder"
    mkdir -p "$folder" && cd "$folder" || exit
    step "Preparing $folder" "$folder.log" "$@"
    touch .complete
)

# unpack_debian PACKAGE...: unpacks binary packages into the current folder. Installing Debian's MPI
# packages would instead change which mpicc and mpiexec the whole system uses.
unpack_debian() {
    local file
    debian_files deb "$PWD/debs" "$@" || return
    for file in debs/*.deb; do dpkg-deb -x "$file" . || return; done
    rm -r debs
}

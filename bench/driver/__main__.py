"""Measures ch3rma against the other MPI libraries that are installed, and checks its targets."""
import argparse
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from . import applications, counted, timed
from .layout import print_table
from .libraries import BENCH, BUILD_DIR, CACHE, Failure, Library, installed_peers
from .targets import Verdict

# Each with its default number of rounds; counts need only one.
TABLES: dict[str, tuple[Callable[[timed.Plan], list[Verdict]], int]] = {
    "workloads": (timed.workloads, 7),
    "threads": (timed.threads, 5),
    "unshared": (timed.unshared, 5),
    "crowded": (timed.crowded, 1),
    "node": (timed.node, 11),
    "alloc-mem": (timed.alloc_mem, 5),
    "forms": (timed.forms, 21),
    "thread-cost": (timed.thread_cost, 5),
    "hints": (timed.hints, 41),
    "owner": (timed.owner, 11),
    "loops": (timed.loops, 21),
    "no-cma": (timed.no_cma, 7),
    "two-sided": (timed.two_sided, 41),
    "sweep": (timed.sweep, 3),
    "contended": (timed.contended, 3),
    "armci": (applications.armci, 11),
    "nwchem": (applications.nwchem, 3),
    "coarrays": (applications.coarrays, 5),
    "wire": (counted.wire, 1),
    "scale": (counted.scale, 1),
    "dreg": (counted.dreg, 1),
}

EPILOGUE = "tables (default: all), with their rounds:\n" + "".join(
    f"  {name:12}{rounds:3}  {table.__doc__}\n" for name, (table, rounds) in TABLES.items()) + f"""
The peers are stock CH3, Debian's MPICH and Open MPI, and each prefix in {CACHE}/peers.
A time is the median of the rounds. "lead" is the best peer's time over ours, and "cost" the second
column's over the first's: each the median of the rounds' own ratios, and under "best of" the ratio
of the best rounds. Means leave out busy_target. A peer that crashes or hangs shows "-".
The status is 1 if ch3rma fails a case; a missed target does not change it.
"""


def positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise ValueError(text)
    return float(text)


def peer(text: str) -> Library:
    name, _, prefix = text.partition("=")
    library = Library(name, Path(prefix).expanduser().resolve())
    if not re.fullmatch(r"\w[\w.+-]*", name) or not prefix or not library.is_installed():
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=PREFIX with PREFIX/bin/mpicc and mpiexec")
    return library


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="maint/bench", description=__doc__, epilog=EPILOGUE,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("tables", nargs="*", metavar="TABLE")
    add("--rounds", type=int, metavar="N", help="instead of each table's own number")
    add("--only", type=pattern, default="", metavar="REGEX", help="the rows to measure")
    add("--peer", type=peer, action="append", default=[], metavar="NAME=PREFIX", help="one more peer")
    add("--against", type=pattern, default="", metavar="REGEX", help="the peers to use, by name")
    add("--mpi", type=Path, metavar="PREFIX", help="measure this installation instead of a fresh build")
    add("--ms", type=positive, default=2, help="the length of a sample (default 2)")
    add("--limit", type=positive, default=20, metavar="SECONDS", help="for a case (default 20)")
    add("--plot", type=Path, metavar="FILE.svg", help="where the sweep is drawn")
    options = parser.parse_intermixed_args()
    options.tables = options.tables or list(TABLES)
    for name in options.tables:
        if name not in TABLES:
            parser.error(f"no table is called {name}; there are {', '.join(TABLES)}")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds takes 1 or more")
    if options.plot and ("sweep" not in options.tables or not options.plot.parent.is_dir()):
        parser.error("--plot needs the sweep table, and a folder that exists")
    if {"ch3rma", timed.TWIN} & {library.name for library in options.peer}:
        parser.error(f"a peer cannot be called ch3rma or {timed.TWIN}")
    return options


def main() -> int:
    options = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the jobs are ended too
    os.environ["RMABENCH_MS"] = str(options.ms)
    if not options.mpi and subprocess.call([BENCH.parent / "maint/build", "--build-dir", BUILD_DIR]):
        return 1
    subject = Library("ch3rma", (options.mpi or BUILD_DIR / "prefix").resolve())
    named = {library.name: library for library in installed_peers() + options.peer}
    peers = [library for name, library in named.items() if options.against.search(name)]
    verdicts: list[Verdict] = []
    status = 0
    for name in options.tables:
        table, rounds = TABLES[name]
        start = time.monotonic()
        try:
            verdicts += table(timed.Plan(subject, peers, options.only, options.rounds or rounds,
                                         options.limit, options.plot))
            print(f"{name}: {time.monotonic() - start:.0f} s", file=sys.stderr)
        except Failure as failure:
            print(f"maint/bench: {name}: {failure}", file=sys.stderr)
            status = 1
    if verdicts:
        rows = [[each.what, each.target, "met" if each.met else "MISSED", each.measured] for each in verdicts]
        print_table("Targets", [["What", "Target", "Result", "Measured"], *rows], numeric=False)
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)

"""The tables of counts, which scripts in bench/ take on the strict NIC."""
import os
import subprocess

from .layout import print_table
from .libraries import BENCH, Failure
from .targets import Verdict, at_least, at_most
from .timed import Plan

BULK = ("put1m", "get1m")


def _run(script: str, plan: Plan) -> str:
    done = subprocess.run([BENCH / script], stdout=subprocess.PIPE, text=True, check=False,
                          env={**os.environ, "MPI_PREFIX": str(plan.subject.prefix)})
    if done.returncode:
        raise Failure(f"bench/{script} ended with status {done.returncode}\n{done.stdout}")
    return done.stdout


def _table(script: str, title: str, plan: Plan) -> dict[str, dict[str, float]]:
    """Prints the script's table, and gives its figures by row and column."""
    head, *rows = (line.split("\t") for line in _run(script, plan).splitlines())
    rows = [row for row in rows if plan.only.search(row[0])]
    if rows:
        print_table(title, [head, *rows])
    return {name: {column: float(cell) for column, cell in zip(head[1:], cells) if cell != "-"}
            for name, *cells in rows}


def wire(plan: Plan) -> list[Verdict]:
    """round trips, work requests and doorbells of a step between nodes"""
    steps = _table("wire", "A step on the wire", plan)
    bulk = {name: counts for name, counts in steps.items() if name.endswith(BULK)}
    return [
        *at_most("Round trips of a small step",
                 {name: counts["trips"] for name, counts in steps.items() if name not in bulk}, 1),
        *at_least("MiB of a 1 MiB transfer that are not copied",
                  {name: counts["zero-copy"] / 2**20 for name, counts in bulk.items()}, 1),
        *at_most("Frames and wakes at the target of a 1 MiB transfer",
                 {name: counts["frames"] + counts["wakes"] for name, counts in bulk.items()}, 0),
    ]


def scale(plan: Plan) -> list[Verdict]:
    """connections, messages and memory at 8, 64 and 256 ranks, and a projection to 100,000"""
    rows = _table("scale", "At scale", plan)

    def at_64(start: str, unit: float = 1) -> dict[str, float]:
        return {name: row["64"] / unit for name, row in rows.items() if name.startswith(start)}

    rounds = 6  # log2 of 64
    return [
        *at_most("Queue pairs a rank, over log2 P", at_64("queue pairs a rank, fence", rounds), 4),
        *at_most("Messages of a fence, over log2 P", at_64("messages a rank", rounds), 1),
        *at_most("Queue pairs of lock_all, over log2 P", at_64("queue pairs a rank, lock_all", rounds), 1),
        *at_most("MiB of a window on a node, at 100,000 ranks",
                 {name: row["100000"] for name, row in rows.items() if "each window" in name}, 4),
    ]


def dreg(plan: Plan) -> list[Verdict]:
    """the cost of a hit in the registration cache, and registrations of a reused buffer"""
    print(f"\n## The registration cache\n\n```\n{_run('dreg', plan)}```")
    return []

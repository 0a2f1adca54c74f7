"""Times the columns of a table side by side.

A round starts a fresh job for each column. The jobs then take turns at each case, in a new order
every time, so that the figures of one ratio are taken within a fraction of a second.
"""
import random
import statistics
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass

from .jobs import Job
from .libraries import Failure, Library, compiled, output_of

ATTEMPTS = 2  # a column that has failed a case this often is not asked for it again
START = "start"


@dataclass(frozen=True)
class Column:
    title: str
    library: Library
    source: str
    ranks: int = 2
    group: str = ""  # goes before a row's name to make the case's
    flags: tuple[str, ...] = ()
    wrapper: str = ""
    settings: tuple[str, ...] = ()  # NAME=VALUE, for the ranks
    required: bool = False  # its failure fails the run, where a peer's only leaves a gap

    def command(self) -> list[str]:
        wrapper = [str(compiled(self.library, self.wrapper))] if self.wrapper else []
        program = compiled(self.library, self.source, *self.flags)
        settings = ["env", *self.settings] if self.settings else []
        return [*self.library.launcher(self.ranks), *settings, *wrapper, str(program)]

    def rows(self) -> list[str]:
        cases = output_of(*self.command(), "--list").split()
        return [case.removeprefix(self.group) for case in cases if case.startswith(self.group)]


class Times:
    """Nanoseconds a step, by row, column and round."""

    def __init__(self, rows: list[str], titles: list[str]) -> None:
        self.rows = rows
        self.titles = titles
        self.taken: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
        self.failures: dict[tuple[str, str], str] = {}

    def median(self, row: str, title: str) -> float | None:
        times = self.taken[row, title].values()
        return statistics.median(times) if times else None

    def best(self, row: str, title: str) -> float | None:
        return min(self.taken[row, title].values(), default=None)

    def ratio(self, row: str, over: str, under: str) -> float | None:
        """The median of the rounds' own ratios."""
        above, below = self.taken[row, over], self.taken[row, under]
        ratios = [above[turn] / below[turn] for turn in above.keys() & below.keys()]
        return statistics.median(ratios) if ratios else None

    def ratio_of_bests(self, row: str, over: str, under: str) -> float | None:
        above, below = self.best(row, over), self.best(row, under)
        return above / below if above and below else None


class Contest:
    def __init__(self, columns: list[Column], rows: list[str], limit: float) -> None:
        self.columns = columns
        self.limit = limit
        self.times = Times(rows, [column.title for column in columns])
        self.jobs: dict[Column, Job] = {}
        self.failed: Counter[tuple[str, Column]] = Counter()

    def run(self, rounds: int) -> Times:
        for turn in range(rounds):
            if sys.stderr.isatty():
                print(f"round {turn + 1} of {rounds}", end="\r", file=sys.stderr)
            try:
                self._round(turn)
            finally:
                for job in self.jobs.values():
                    job.release()
                while self.jobs:
                    self.jobs.popitem()[1].close()
        return self.times

    def _round(self, turn: int) -> None:
        for row in self.times.rows:
            willing = [column for column in self.columns
                       if max(self.failed[row, column], self.failed[START, column]) < ATTEMPTS]
            random.shuffle(willing)
            for column in willing:
                if column not in self.jobs:
                    self._start(column)
            for column in willing:
                if column in self.jobs:
                    self._measure(column, row, turn)

    def _start(self, column: Column) -> None:
        try:
            self.jobs[column] = Job(column.command(), column.ranks, self.limit)
            self.jobs[column].await_ready()
        except Failure as failure:
            self._note(column, START, failure)

    def _measure(self, column: Column, row: str, turn: int) -> None:
        try:
            self.times.taken[row, column.title][turn] = self.jobs[column].measure(column.group + row)
        except Failure as failure:
            self._note(column, row, failure)

    def _note(self, column: Column, row: str, failure: Failure) -> None:
        if column.required:
            raise Failure(f"{column.title}, {row}: {failure}")
        self.failed[row, column] += 1
        self.times.failures[row, column.title] = str(failure)
        if column in self.jobs:
            self.jobs.pop(column).close()

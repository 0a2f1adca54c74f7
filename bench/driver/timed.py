"""The timed tables. Each function measures and prints one, and gives its verdicts."""
import re
import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from .layout import figure, nanoseconds, print_table
from .libraries import Library
from .plot import sweep_svg
from .rounds import Column, Contest, Times
from .targets import Verdict, at_least, at_most

TWIN = "twin"  # a second job of the first column: how far it differs from the first is the noise
MOST_NOISE = 1.15  # a busy machine must not excuse a real loss
FORM_SHARE, FORM_NS = 0.1, 3  # what another form of a call may cost more than the plain one
WORKLOAD_SAMPLE = "RMABENCH_MS=10"  # programs outlast the milliseconds that page sharing takes to pay
CROWDED_SAMPLE = "RMABENCH_MS=30"  # in less than a time slice, a rank that never yields would seem to have its core alone
SMALL = "put8|get8|rget8|put_burst|acc8|fetch_add|compare_swap|lock_put|lock_get"


@dataclass(frozen=True)
class Plan:
    subject: Library
    peers: list[Library]
    only: re.Pattern[str]
    rounds: int
    limit: float
    plot: Path | None

    def ours(self, source: str, ranks: int = 2) -> Column:
        return Column(self.subject.name, self.subject, source, ranks, required=True)

    def everyone(self, source: str, ranks: int = 2) -> list[Column]:
        return [self.ours(source, ranks), *(Column(peer.name, peer, source, ranks) for peer in self.peers)]

    def time(self, columns: list[Column], rows: str = "") -> Times:
        """The rows are those cases of the first column that match `rows` and the user's filter."""
        chosen = [row for row in columns[0].rows() if re.search(rows, row) and self.only.search(row)]
        return Contest(columns, chosen, self.limit).run(self.rounds)


def _matching(figures: Mapping[str, float], pattern: str) -> dict[str, float]:
    return {row: value for row, value in figures.items() if re.search(pattern, row)}


def _steady(figures: Mapping[str, float]) -> dict[str, float]:
    """Without busy_target, whose ratio says only how long the target computes."""
    return {row: value for row, value in figures.items() if not row.endswith("busy_target")}


def _with_twin(columns: list[Column]) -> list[Column]:
    return [*columns, replace(columns[0], title=TWIN)]


def _noise(times: Times) -> float:
    ratios = _steady({row: times.ratio(row, TWIN, times.titles[0]) or 1 for row in times.rows})
    return max((max(ratio, 1 / ratio) for ratio in ratios.values()), default=1)


def _print(title: str, times: Times, ratios: Mapping[str, Mapping[str, float]]) -> None:
    if not times.rows:
        return
    shown = [name for name in times.titles if name != TWIN]
    lines = [[row, *(nanoseconds(times.median(row, name)) for name in shown),
              *(figure(values.get(row)) for values in ratios.values())] for row in times.rows]
    means = [figure(statistics.geometric_mean(steady.values()) if steady else None)
             for steady in map(_steady, ratios.values())]
    if any(map(_steady, ratios.values())):
        lines.append(["geometric mean", *[""] * len(shown), *means])
    print_table(title, [["ns a step", *shown, *ratios], *lines])
    notes = [f"{name} failed {row}: {why}" for (row, name), why in times.failures.items()]
    if TWIN in times.titles:
        notes.append(f"Noise: two jobs of {shown[0]} differ by up to {_noise(times):.2f} times in a case.")
    if notes:
        print("", *(f"- {note}" for note in notes), sep="\n")


def print_leads(title: str, times: Times) -> dict[str, float]:
    """The lead is the best other column's time over the first's."""
    first, *others = (name for name in times.titles if name != TWIN)

    def leads(ratio: Callable[[str, str, str], float | None]) -> dict[str, float]:
        found = {row: [*filter(None, (ratio(row, other, first) for other in others))] for row in times.rows}
        return {row: min(values) for row, values in found.items() if values}

    _print(title, times, {"lead": leads(times.ratio), "lead, best of": leads(times.ratio_of_bests)})
    return leads(times.ratio)


def _print_costs(title: str, times: Times) -> dict[str, float]:
    """The cost is the second column's time over the first's."""
    base, other = times.titles[:2]

    def costs(ratio: Callable[[str, str, str], float | None]) -> dict[str, float]:
        return {row: value for row in times.rows if (value := ratio(row, other, base))}

    _print(title, times, {"cost": costs(times.ratio), "cost, best of": costs(times.ratio_of_bests)})
    return costs(times.ratio)


def _workload_leads(plan: Plan, title: str, mean_target: float, *settings: str) -> list[Verdict]:
    columns = [replace(column, settings=(WORKLOAD_SAMPLE, *settings)) for column in plan.everyone("workloads")]
    leads = print_leads(title, plan.time(columns))
    mean = {f"{len(leads)} cases:": statistics.geometric_mean(leads.values())} if leads else {}
    return [*at_least(f"{title}: lead, geometric mean", mean, mean_target),
            *at_least(f"{title}: lead in every case", leads, 0.9)]


def workloads(plan: Plan) -> list[Verdict]:
    """imitations of RMA programs on two ranks, against every peer"""
    return _workload_leads(plan, "Workloads", 2.5)


def threads(plan: Plan) -> list[Verdict]:
    """the workloads under MPI_THREAD_MULTIPLE"""
    return _workload_leads(plan, "Workloads under MPI_THREAD_MULTIPLE", 2.5, "RMABENCH_THREADS=1")


def unshared(plan: Plan) -> list[Verdict]:
    """the workloads without page sharing, as on older kernels"""
    return _workload_leads(plan, "Workloads without page sharing", 1.8, "CH3RMA_SHARE_PAGES=no")


def crowded(plan: Plan) -> list[Verdict]:
    """the workloads on four ranks, against every peer"""
    print_leads("Workloads on four ranks", plan.time(
        [replace(column, settings=(*column.settings, CROWDED_SAMPLE)) for column in plan.everyone("workloads", ranks=4)]))
    return []


def node(plan: Plan) -> list[Verdict]:
    """rmabench's cases on two ranks, against every peer"""
    times = plan.time(_with_twin(plan.everyone("rmabench")))
    leads = print_leads("Two ranks on a node", times)
    steady = _steady(leads)
    mean = {f"{len(steady)} cases:": statistics.geometric_mean(steady.values())} if steady else {}
    return [
        *at_least("Lead over the best peer, geometric mean", mean, 4),
        *at_least("Lead in every case, less the noise", leads, 1 / min(_noise(times), MOST_NOISE)),
        *at_least("Lead, small operations on mapped memory", _matching(leads, f"^allocate/({SMALL})$"), 2),
        *at_least("Lead, small operations on private memory",
                  _matching(leads, f"^(create|dynamic)/({SMALL})$"), 1.5),
        *at_least("Lead, busy_target", _matching(leads, "busy_target"), 1),
    ]


def alloc_mem(plan: Plan) -> list[Verdict]:
    """MPI_Alloc_mem against malloc: cycles, first touch and random access"""
    columns = [replace(plan.ours("alloc_mem", ranks=1), title=name, group=f"{name}/")
               for name in ("malloc", "MPI_Alloc_mem")]
    costs = _print_costs("MPI_Alloc_mem against malloc", plan.time(columns))
    return at_most("Cost of MPI_Alloc_mem over malloc", costs, 2)


def _excess(title: str, times: Times) -> dict[str, float]:
    """The second column's extra time, as a share of what is allowed: 10% or 3 ns, whichever is more."""
    costs = _print_costs(title, times)
    plain = {row: ns for row in costs if (ns := times.median(row, times.titles[0]))}
    return {row: (costs[row] - 1) * ns / max(FORM_SHARE * ns, FORM_NS) for row, ns in plain.items()}


def forms(plan: Plan) -> list[Verdict]:
    """other forms of the small calls, and a reported run, against the plain ones"""
    plain, other = (replace(plan.ours("forms"), title=name, group=f"{name}/") for name in ("plain", "form"))
    silent = replace(plan.ours("rmabench"), title="plain", group="allocate/")
    reported = replace(silent, title="reported", settings=("CH3RMA_REPORT=1",))
    by_form = _excess("Forms of a call, on allocated memory", plan.time([plain, other]))
    by_report = _excess("With CH3RMA_REPORT, on allocated memory",
                        plan.time([silent, reported], f"^({SMALL}|fence_put|pscw_put)$"))
    allowed = f"{FORM_SHARE:.0%} or {FORM_NS} ns"
    return [*at_most(f"Extra time of a form, where 1 is {allowed}", by_form, 1),
            *at_most(f"Extra time with the report, where 1 is {allowed}", by_report, 1)]


def thread_cost(plan: Plan) -> list[Verdict]:
    """MPI_THREAD_MULTIPLE against MPI_THREAD_SINGLE, and two threads against one"""
    single = replace(plan.ours("rmabench"), title="single", settings=(WORKLOAD_SAMPLE,))
    multiple = replace(single, title="multiple", settings=(WORKLOAD_SAMPLE, "RMABENCH_THREADS=1"))
    level = _print_costs("One thread under MPI_THREAD_MULTIPLE",
                         plan.time([single, multiple], f"^(allocate|create)/({SMALL}|fence_put|pscw_put)$"))
    one, two = (replace(plan.ours("threads", ranks=1), title=name, group=f"{name}/", flags=("-pthread",),
                        settings=(WORKLOAD_SAMPLE,)) for name in ("one", "two"))
    scaling = _print_costs("Two threads on windows of their own", plan.time([one, two]))
    return [*at_most("Cost of MPI_THREAD_MULTIPLE", level, 1.15),
            *at_most("A thread's time beside a second one", scaling, 1.15)]


def hints(plan: Plan) -> list[Verdict]:
    """the standard's window hints, each against a window without it"""
    columns = [replace(plan.ours("hints"), title=name, group=f"{name}/") for name in ("plain", "hinted")]
    costs = _print_costs("Hints, on one node", plan.time(columns))
    return at_most("Cost with a hint that acts",
                   {name: cost for name, cost in costs.items() if name in ("same_size", "alloc_shared_noncontig")}, 1)


def owner(plan: Plan) -> list[Verdict]:
    """a rank's own loops over its window, with its pages shared and not"""
    columns = [replace(plan.ours("owner"), title=title, settings=(f"CH3RMA_SHARE_PAGES={setting}",))
               for title, setting in (("private", "no"), ("shared", "yes"))]
    return at_most("Cost of the owner's loops once shared", _print_costs("The owner's loops", plan.time(columns)), 1.03)


def loops(plan: Plan) -> list[Verdict]:
    """bulk and strided copies and sums against hand-written loops"""
    by_hand = replace(plan.ours("loops"), title="loop", group="loop/", flags=("-O3", "-march=native"))
    times = plan.time([by_hand, replace(plan.ours("rmabench"), group="allocate/")])
    costs = _print_costs("Mapped memory against a hand-written loop", times)
    return at_most("Cost over a hand-written loop", costs, 1.1)


def no_cma(plan: Plan) -> list[Verdict]:
    """busy_target where cross-memory attach is denied"""
    allowed = replace(plan.ours("rmabench"), title="allowed", settings=("CH3RMA_SHARE_PAGES=no",))
    times = plan.time([allowed, replace(allowed, title="denied", wrapper="deny_cma")], "busy")
    _print("A busy target, with and without cross-memory attach", times, {})
    waits = {row: ns / 1000 for row in times.rows if (ns := times.median(row, "denied"))}
    return at_most("busy_target where CMA is denied, µs", waits, 30)


def two_sided(plan: Plan) -> list[Verdict]:
    """ping-pong and MPI_Init, with and without idle windows, against stock CH3"""
    stock = [Column(peer.name, peer, "two_sided") for peer in plan.peers if peer.name == "stock"]
    if not stock:
        print("\nThe two-sided table needs the peer called stock.")
        return []
    costs = _print_costs("Two-sided calls against stock CH3", plan.time([*stock, plan.ours("two_sided")]))
    return at_most("Cost of ping-pong and MPI_Init over stock CH3", costs, 1.05)


def sweep(plan: Plan) -> list[Verdict]:
    """put, get and sum from 8 bytes to 16 MiB, against every peer"""
    times = plan.time(plan.everyone("sweep"))
    print_leads("By size", times)
    if plan.plot and times.rows:
        plan.plot.write_text(sweep_svg(times), encoding="utf-8")
    return []


def contended(plan: Plan) -> list[Verdict]:
    """locks and a counter that four ranks contend for, against every peer"""
    leads = print_leads("Four ranks on one word", plan.time(plan.everyone("contend", ranks=4)))
    return at_least("Lead, contended locks and counters", leads, 1)

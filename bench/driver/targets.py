"""The project's targets, and whether measured figures meet them."""
from collections.abc import Mapping
from dataclasses import dataclass

NAMED_MISSES = 4


@dataclass(frozen=True)
class Verdict:
    what: str
    target: str
    measured: str
    met: bool


def _judge(what: str, figures: Mapping[str, float], bound: float, sign: int) -> list[Verdict]:
    if not figures:
        return []
    ranked = sorted(figures, key=lambda case: sign * figures[case])
    misses = [case for case in ranked if sign * figures[case] < sign * bound]
    measured = ", ".join(f"{case} {figures[case]:.2f}" for case in misses[:NAMED_MISSES] or ranked[:1])
    if len(figures) > 1:
        measured = f"{len(misses)} of {len(figures)} miss: {measured}" if misses else f"worst: {measured}"
    return [Verdict(what, f"{round(bound, 2):g} or {'more' if sign > 0 else 'less'}", measured, not misses)]


def at_least(what: str, figures: Mapping[str, float], bound: float) -> list[Verdict]:
    """No verdict without figures."""
    return _judge(what, figures, bound, 1)


def at_most(what: str, figures: Mapping[str, float], bound: float) -> list[Verdict]:
    return _judge(what, figures, bound, -1)

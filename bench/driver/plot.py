"""Draws the size sweep as SVG: a panel for each flavour and operation, on logarithmic axes."""
import math
from html import escape
from itertools import cycle

from .rounds import Times

WIDTH, HEIGHT = 250, 210  # of a panel
LEFT, TOP, GAP_X, GAP_Y = 64, 100, 34, 62
OURS = "#000000"
PEERS = ("#e69f00", "#56b4e9", "#009e73", "#0072b2", "#d55e00", "#cc79a7", "#999999", "#8c6d31")
MEMORY = {"allocate": "MPI_Win_allocate", "create": "MPI_Win_create"}


def _text(x: float, y: float, words: str, anchor: str = "start", style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" {style}>{escape(words)}</text>'


def _line(points: list[tuple[float, float]], colour: str, width: float | None = None) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    width = width or (2.8 if colour == OURS else 1.3)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def _decade(power: int) -> str:
    return f"{10 ** (power % 3)} {('ns', 'µs', 'ms', 's')[power // 3]}"


def _panel(times: Times, name: str, colours: dict[str, str], decades: range, labelled: bool) -> list[str]:
    rows = [row for row in times.rows if row.startswith(f"{name}/")]
    xs = [WIDTH * place / max(1, len(rows) - 1) for place in range(len(rows))]

    def height(power: float) -> float:
        return HEIGHT * (decades[-1] - power) / (len(decades) - 1)

    flavour, operation = name.split("/")
    parts = [_text(0, -10, f"{operation}, {MEMORY[flavour]}", style='font-weight="bold"')]
    for power in decades:
        parts.append(_line([(0, height(power)), (WIDTH, height(power))], "#e4e4e4", 1))
        if labelled:
            parts.append(_text(-8, height(power) + 4, _decade(power), "end"))
    for place, (x, row) in enumerate(zip(xs, rows)):
        parts.append(_line([(x, HEIGHT), (x, HEIGHT + 4)], "#888888", 1))
        if place % 2 == 0:
            parts.append(_text(x, HEIGHT + 18, row.rpartition("/")[2], "middle"))
    for title, colour in reversed(colours.items()):
        points = [(x, height(math.log10(ns))) for x, row in zip(xs, rows) if (ns := times.median(row, title))]
        parts.append(_line(points, colour))
    return parts


def sweep_svg(times: Times) -> str:
    names = list(dict.fromkeys(row.rpartition("/")[0] for row in times.rows))
    across = len({name.partition("/")[2] for name in names})
    colours = {times.titles[0]: OURS, **dict(zip(times.titles[1:], cycle(PEERS)))}
    powers = [math.log10(ns) for row in times.rows for title in colours if (ns := times.median(row, title))]
    decades = range(max(0, math.floor(min(powers))), math.floor(max(powers)) + 2)
    parts = [_text(LEFT, 26, "Time of one operation and its flush, by size, between two ranks of a node "
                   "(lower is better)", style='font-size="15" font-weight="bold"')]
    right = LEFT
    for title, colour in colours.items():
        parts += [_line([(right, 51), (right + 18, 51)], colour, 3), _text(right + 23, 55, title)]
        right += 40 + 7 * len(title)
    for place, name in enumerate(names):
        down, along = divmod(place, across)
        parts += [f'<g transform="translate({LEFT + along * (WIDTH + GAP_X)},{TOP + down * (HEIGHT + GAP_Y)})">',
                  *_panel(times, name, colours, decades, along == 0), "</g>"]
    width = max(right, LEFT + 3 * (WIDTH + GAP_X))
    height = TOP + math.ceil(len(names) / across) * (HEIGHT + GAP_Y) - GAP_Y // 2
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'height="{height}" font-family="sans-serif" font-size="12" fill="#222222">',
        '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])

"""Draws the size sweep as SVG: each peer's time over ours, in a panel for each flavour and operation."""
import math
from html import escape
from itertools import cycle

from .rounds import Times

WIDTH, HEIGHT = 250, 210  # of a panel
LEFT, TOP, GAP_X, GAP_Y = 64, 100, 34, 62
POWERS = range(-2, 7)  # of two, on the vertical axis; a line beyond them leaves its panel
OURS = "#000000"
PEERS = ("#e69f00", "#56b4e9", "#009e73", "#0072b2", "#d55e00", "#cc79a7", "#999999", "#8c6d31")
BOLD = 'font-weight="bold"'


def _text(x: float, y: float, words: str, anchor: str = "start", style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" {style}>{escape(words)}</text>'


def _line(points: list[tuple[float, float]], colour: str, width: float) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def _height(power: float) -> float:
    return HEIGHT * (POWERS[-1] - power) / (len(POWERS) - 1)


def _panel(times: Times, name: str, colours: dict[str, str], labelled: bool) -> list[str]:
    rows = [row for row in times.rows if row.startswith(f"{name}/")]
    xs = [WIDTH * place / max(1, len(rows) - 1) for place in range(len(rows))]
    flavour, operation = name.split("/")
    parts = [_text(0, -10, f"{operation}, MPI_Win_{flavour}", style=BOLD)]
    for power in POWERS:
        parts.append(_line([(0, _height(power)), (WIDTH, _height(power))], "#e4e4e4", 1))
        if labelled:
            parts.append(_text(-8, _height(power) + 4, f"{2.0 ** power:g}×", "end"))
    for place, (x, row) in enumerate(zip(xs, rows)):
        parts.append(_line([(x, HEIGHT), (x, HEIGHT + 4)], "#888888", 1))
        if place % 2 == 0:
            parts.append(_text(x, HEIGHT + 18, row.rpartition("/")[2], "middle"))
    parts.append('<g clip-path="url(#panel)">')
    for title, colour in reversed(colours.items()):
        ratios = (times.ratio(row, title, times.titles[0]) for row in rows)
        points = [(x, _height(math.log2(ratio))) for x, ratio in zip(xs, ratios) if ratio]
        parts.append(_line(points, colour, 2.5 if colour == OURS else 1.6))
    return [*parts, "</g>"]


def sweep_svg(times: Times) -> str:
    names = list(dict.fromkeys(row.rpartition("/")[0] for row in times.rows))
    across = len({name.partition("/")[2] for name in names})
    ours = times.titles[0]
    colours = {ours: OURS, **dict(zip(times.titles[1:], cycle(PEERS)))}
    parts = [_text(LEFT, 26, f"Time of an operation and its flush on one node, over {ours}'s "
                   f"(above 1×, {ours} is faster)", style=f'font-size="15" {BOLD}')]
    right = LEFT
    for title, colour in colours.items():
        parts += [_line([(right, 51), (right + 18, 51)], colour, 3), _text(right + 23, 55, title)]
        right += 40 + 7 * len(title)
    for place, name in enumerate(names):
        down, along = divmod(place, across)
        parts += [f'<g transform="translate({LEFT + along * (WIDTH + GAP_X)},{TOP + down * (HEIGHT + GAP_Y)})">',
                  *_panel(times, name, colours, along == 0), "</g>"]
    width = max(right, LEFT + 3 * (WIDTH + GAP_X))
    height = TOP + math.ceil(len(names) / across) * (HEIGHT + GAP_Y) - GAP_Y // 2
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'height="{height}" font-family="sans-serif" font-size="12" fill="#222222">',
        f'<clipPath id="panel"><rect width="{WIDTH}" height="{HEIGHT}"/></clipPath>',
        '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])

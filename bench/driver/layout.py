"""Prints tables as Markdown that also lines up in a terminal."""
from collections.abc import Sequence


def figure(value: float | None, decimals: int = 2) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"


def nanoseconds(value: float | None) -> str:
    return figure(value, 1 if value is not None and value < 100 else 0)


def print_table(title: str, rows: Sequence[Sequence[str]], numeric: bool = True) -> None:
    """The first row is the head. A short row ends in empty cells."""
    full = [[*row, *[""] * (len(rows[0]) - len(row))] for row in rows]
    widths = [max(3, *map(len, cells)) for cells in zip(*full)]
    to_right = [numeric and place > 0 for place in range(len(widths))]
    full.insert(1, ["-" * (width - 1) + (":" if right else "-") for width, right in zip(widths, to_right)])
    print(f"\n## {title}\n")
    for row in full:
        cells = (cell.rjust(width) if right else cell.ljust(width)
                 for cell, width, right in zip(row, widths, to_right))
        print("| " + " | ".join(cells) + " |", flush=True)

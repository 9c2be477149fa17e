"""Prints the benchmarks' tables."""


def figure(milliseconds: float) -> str:
    return f"{milliseconds:.{4 if milliseconds < 0.1 else 3 if milliseconds < 10 else 1}f}"


def print_table(rows: list[list[str]], markdown: bool) -> None:
    """The first two columns are text, and the others numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    if markdown:
        rule = ["-" * (width - 1) + ("-" if i < 2 else ":") for i, width in enumerate(widths)]
        rows = [rows[0], rule, *rows[1:]]
    for row in rows:
        cells = [c.ljust(widths[i]) if i < 2 else c.rjust(widths[i]) for i, c in enumerate(row)]
        print(f"| {' | '.join(cells)} |" if markdown else "  ".join(cells), flush=True)

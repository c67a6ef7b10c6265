"""How the summary and the tree write shapes, times and columns."""

from collections.abc import Sequence

from tb_onnx_names.mapping.schema import Profile, Shape

_WIDEST_COLUMN = 48


def aligned(rows: Sequence[tuple[str, ...]]) -> list[str]:
    """A line for each row. A column that is empty in every row takes no room."""
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    return [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width).rstrip() for row in rows
    ]


def shape_text(shape: Shape) -> str:
    return "[…]" if shape is None else f"[{', '.join('?' if dim is None else str(dim) for dim in shape)}]"


def duration(microseconds: float) -> str:
    return f"{microseconds / 1000:,.2f} ms" if microseconds >= 1000 else f"{microseconds / 1000:.3f} ms"


def share(microseconds: float, profile: Profile) -> str:
    """Of one whole run."""
    return f"{microseconds / profile['time_us']:.0%}" if profile["time_us"] > 0 else ""

"""Numbers as people read them."""


def format_length(metres: float) -> str:
    """A length to four figures, in mm, m or km."""
    if abs(metres) >= 1e7:
        return f"{metres / 1000:,.0f} km"
    if abs(metres) >= 9999.5:
        return f"{metres / 1000:,.4g} km"
    if 0 < abs(metres) < 0.1:
        return f"{metres * 1000:.3g} mm"
    return f"{metres:,.4g} m"


def format_count(count: int, noun: str) -> str:
    """`1 row`, `1,986 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_names(names: list[str]) -> str:
    """The first few, and how many more there are."""
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")

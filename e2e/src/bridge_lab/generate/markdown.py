"""What the generated pages have in common."""

from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, *body = (" | ".join(cell.replace("|", r"\|") for cell in cells) for cells in (header, *rows))
    return "\n".join([f"| {head} |", "|---" * len(header) + "|", *(f"| {row} |" for row in body)])

"""Markdown in which text from other machines stays text."""

import re
from collections.abc import Iterable, Iterator, Sequence


def escaped(text: str) -> str:
    """On one line, with an entity for every character that could start markup."""
    line = " ".join(text.split())
    return re.sub(r"[\\`*\[\]<>&|~#$!@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.", lambda m: f"&#{ord(m[0])};", line)


def code(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {' '.join(text.split())} {fence}"


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    for row in (titles, ["---"] * len(titles), *rows):
        yield f"| {' | '.join(map(escaped, row))} |"

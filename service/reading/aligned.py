"""From columns set apart by spaces to tab-separated text. A word's place on its line gives its column."""

import re
from itertools import zip_longest

from .header import HEAD_ROWS, find_header, kind_of
from .table import spread, tidy

Span = tuple[int, int]


def split_at_spaces(line: str, gap: str) -> list[str]:
    """Cells are at least `gap` apart. AM and PM stay with their clock, and a comment's mark with its text."""
    line = re.sub(r"^#\s+", "#", line).strip(" \t\r\n")
    return re.split(rf"(?<![ \t])[ \t]{{{len(gap)},}}+(?![AP]M\b)", line)


def to_tabs(text: str, gap: str, by_position: bool) -> str:
    lines = re.split(r"\r\n?|\n", text)
    head = [[*map(tidy, split_at_spaces(line, gap))] for line in lines[:HEAD_ROWS]]
    header = find_header(head) if by_position else None
    spans = _find_spans(lines[header.body : HEAD_ROWS], gap) if header else []

    def cells(at: int) -> list[str]:
        line, row = lines[at], split_at_spaces(lines[at], gap)
        # Prose and settings stand over no columns, and the last line may be cut short.
        if not header or not spans or "  " not in line or "=" in line or at == len(lines) - 1:
            return row
        if at < header.body:
            placed, flush = _place(re.sub("^#", " ", line), spans)
            spaced_out = 2 * len(split_at_spaces(line, "  ")) >= len(line.split())
            return placed if flush or (spaced_out and len(row) != len(spans)) else row
        return _place(line, spans)[0] if len(row) < len(spans) and line[0] != "#" else row

    # Positions are trusted only if they put a name over every column of numbers.
    trial = find_header([[*map(tidy, cells(at))] for at in range(len(head))]) if spans else None
    spans = spans if trial and not trial.unnamed else []
    return "\n".join("\t".join(cells(at)) for at in range(len(lines)))


def _find_spans(lines: list[str], gap: str) -> list[Span]:
    """Where the columns lie, between the positions that all rows leave blank; none unless they line up."""
    rows = {line: split_at_spaces(line, gap) for line in spread(lines, 200) if not line.startswith("#")}
    data = [line for line, row in rows.items() if [*map(kind_of, row)].count("text") < len(row) / 2]
    inked = "".join(max(letters) for letters in zip_longest(*data, fillvalue=" "))
    spans = [found.span() for found in re.finditer(r"\S+( \S+)*" if gap == "  " else r"\S+( [AP]M)?", inked)]
    return spans if all(len(rows[line]) <= len(spans) for line in data) else []


def _place(line: str, spans: list[Span]) -> tuple[list[str], bool]:
    """A line's words in their columns, and whether most are flush with an edge of theirs."""
    words = [found.span() for found in re.finditer(r"\S+", line)]
    starts, ends = (sum(any(word[side] == span[side] for span in spans) for word in words) for side in (0, 1))
    cells: list[list[Span]] = [[] for _ in spans]
    cell, previous = None, (-2, -2)
    # Names that end where their columns end overhang to the left, so they are taken from the right.
    for word in words if starts > ends else reversed(words):
        overlaps = [min(word[1], end) - max(word[0], start) for start, end in spans]
        if max(overlaps) > 0 or 1 not in (word[0] - previous[1], previous[0] - word[1]):
            # A word may stand over no column, as does the name of one that is always blank.
            cell = cells[overlaps.index(max(overlaps))] if max(overlaps) >= 0 else None
        if cell is not None:
            cell.append(word)
        previous = word
    texts = [" ".join(line[start:end] for start, end in sorted(cell)) for cell in cells]
    return texts, max(starts, ends) > len(words) / 2

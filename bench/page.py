# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""The tables of docs/performance.md, each of which can be renewed a scene at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

# Each measures, and gives its rows.
Scenes = dict[str, Callable[[], Iterable[str]]]


class Table(NamedTuple):
    """Where it has several scenes, a row's first cell is the name of its scene."""

    marker: str
    columns: str
    method: str
    scenes: Scenes


def cells_of(row: str) -> list[str]:
    return [cell.strip() for cell in row.split("|")[1:-1]]


def head_of(table: Table) -> list[str]:
    words = {"Work", "Ours", "Peer", "With", "Without", "Tool", "Application", "Hook", "Goal"}
    rules = ("---" if name in words else "--:" for name in cells_of(table.columns))
    return [table.columns, f"|{'|'.join(rules)}|"]


def without_goals(table: Table, row: str) -> str:
    """Goals are for whoever runs this. The manual has only what was measured."""
    names = ["", *cells_of(table.columns), ""]
    return "|".join(cell for cell, name in zip(row.split("|"), names) if name != "Goal")


def captioned_rows(section: str) -> Iterable[tuple[str, str]]:
    caption = ""
    for paragraph in section.strip().split("\n\n"):
        if paragraph.startswith("|"):
            yield from ((caption, row) for row in paragraph.splitlines()[2:])
        else:
            caption = paragraph


def renewed(page: str, table: Table, scene: str, caption: str, rows: list[str]) -> str:
    """Rows that were measured in another way stay apart, under the caption that is true of them."""
    before, marker, rest = page.partition(f"<!-- {table.marker} -->\n")
    section, end, after = rest.partition("<!-- end -->")
    if not end:
        raise ValueError(f"the page has no place for the table '{table.marker}'")
    old = list(captioned_rows(section))
    by_caption: dict[str, list[str]] = {caption: []}
    for name in table.scenes:
        if name == scene:
            by_caption[caption] += [without_goals(table, row) for row in rows]
            continue
        for old_caption, row in old:
            if cells_of(row)[0] == name:
                by_caption.setdefault(old_caption, []).append(row)
    head = [without_goals(table, line) for line in head_of(table)]
    blocks = ["\n".join([text, "", *head, *lines]).strip() for text, lines in by_caption.items()]
    return before + marker + "\n\n".join(blocks) + "\n" + end + after

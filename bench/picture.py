# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Runs "ipring top" in tmux on the guide's busy host, and saves the screen as docs/top.svg."""

from __future__ import annotations

import html
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# Before this directory, which has another module called owners.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/e2e/support"))

import harness
import scene

COLUMNS, ROWS, SECONDS = 100, 18, 52
COLOURS = {"32": "#7fd88f", "36": "#6fcfe8"}
TEXT, BACKGROUND, CELL, LINE = "#d8dce3", "#1b1e24", 9, 18


def rectangle(x: int, baseline: float, width: int, height: float, colour: str) -> str:
    top = baseline + 4 - height
    return f'<rect x="{x}" y="{top}" width="{width}" height="{height}" fill="{colour}"/>'


def svg(screen: str) -> str:
    """Bars and graphs are rectangles, so that they need no particular font."""
    parts, colour, reverse = [], TEXT, False
    for row, line in enumerate(screen.splitlines()):
        column, y = 1, (row + 1.5) * LINE
        for codes, run in re.findall(r"\x1b\[([\d;]*)m|([▁-█▒]|[^\x1b▁-█▒]+)", line):
            for code in codes.split(";"):
                colour = COLOURS.get(code, TEXT if code in ("0", "39") else colour)
                reverse = code == "7" or (reverse and code != "0")
            x, column = column * CELL, column + len(run)
            if run and run in "▁▂▃▄▅▆▇█▒":
                height = LINE * min("▁▂▃▄▅▆▇█▒".index(run) + 1, 8) / 8
                parts.append(rectangle(x, y, CELL, height, colour))
                continue
            if reverse and run:
                parts.append(rectangle(x, y, len(run) * CELL, LINE, TEXT))
            for word in re.finditer(r"\S+", run):
                parts.append(
                    f'<text x="{x + word.start() * CELL}" y="{y}" '
                    f'fill="{BACKGROUND if reverse else colour}">{html.escape(word[0])}</text>'
                )
    size = f'width="{(COLUMNS + 2) * CELL}" height="{(screen.count(chr(10)) + 1) * LINE}"'
    style = 'font-family="monospace" font-size="15" shape-rendering="crispEdges"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>'
    return "\n".join([head, f'<rect {size} fill="{BACKGROUND}"/>', *parts, "</svg>\n"])


def screen_of_top(directory: str) -> str:
    tmux = ["tmux", "-u", "-f/dev/null", "-S", f"{directory}/tmux"]
    top = ["env", "LC_ALL=C.UTF-8", "NO_COLOR=", harness.IPRING, "top", "any", "--tunnels"]
    subprocess.run([*tmux, "new", "-d", f"-x{COLUMNS}", f"-y{ROWS}", *top], check=True)
    try:
        time.sleep(SECONDS)
        return subprocess.check_output([*tmux, "capture-pane", "-peN"], text=True)
    finally:
        subprocess.run([*tmux, "kill-server"], check=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory, scene.running(Path(directory)):
        screen = screen_of_top(directory)
    Path("docs/top.svg").write_text(svg(screen))


if __name__ == "__main__":
    main()

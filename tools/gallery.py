"""Rewrite the figures of docs/gallery.md from a folder that `funcspace reproduce all` filled."""

import json
import sys
from pathlib import Path

from PIL import Image

from funcspace.papers.index import PAPERS, label
from funcspace.papers.reproduce import names

DOCS = Path(__file__).parents[1] / "docs"
START = "## Verdicts"


def table(columns, rows):
    def line(cells):
        texts = (f"{cell:.5g}" if isinstance(cell, float) else str(cell) for cell in cells)
        return "| " + " | ".join(text.replace("|", "\\|") for text in texts) + " |"

    return "\n".join([line(columns), "|---" * len(columns) + "|", *map(line, rows)])


def section(folder, record):
    name, picture = record["name"], f"images/gallery/{record['name']}.png"
    small = (
        Image.open(folder / f"{name}.png").convert("RGB").quantize(64, Image.Quantize.FASTOCTREE)
    )
    small.save(DOCS / picture, optimize=True)
    reduced = record["size"] != "full" or record["changed"]
    checks = [check.values() for check in record["checks"]]
    settings = "; ".join(f"`{key}` {value}" for key, value in record["settings"].items())
    return [
        f"### {label(name)}. {record['title']}",
        *(["**Not the full run:** see its settings below."] if reduced else []),
        f"**The paper.** {record['claim']}",
        f"![{record['title']}]({picture})",
        table(["claim", "verdict", "what we find"], checks),
        *([table(record["columns"], record["rows"])] if "-table-" in name else []),
        f"**Left open, and our choices.** {record['choices']}",
        *([f"Settings: {settings}."] if settings else []),
    ]


def main(folder):
    records = [json.loads((folder / f"{name}.json").read_text("utf-8")) for name in names()]
    verdicts = [[f"`{r['name']}`", r["title"], r["verdict"]] for r in records]
    parts = [START, table(["name", "subject", "verdict"], verdicts)]
    for paper, title in PAPERS.items():
        parts.append(f"## {title}")
        parts += [p for r in records if r["name"].startswith(paper) for p in section(folder, r)]
    page = DOCS / "gallery.md"
    introduction = page.read_text("utf-8").partition(START)[0]
    page.write_text(introduction + "\n\n".join(parts) + "\n", "utf-8")


main(Path(sys.argv[1]))

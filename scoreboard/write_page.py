"""Write docs/scoreboard.md and its picture from the entries in this directory."""

from pathlib import Path

from pyramid_training.reports.summary import Table, format_duration
from pyramid_training.suite import Entry, charts, tables

DIRECTORY = Path(__file__).parent
PAGE = DIRECTORY.parent / "docs" / "scoreboard.md"

OPENING = """# Scoreboard

Entries in [the suite](suite.md). This page is written from the results in `scoreboard/`.

![Each entry's share of the bound on each task](images/suite.png)"""
CLOSING = """## Adding an entry

1. Run the whole suite under three seeds, with `--out scoreboard/NAME`.
2. Describe the method, and any training outside the suite, in `scoreboard/NAME/about.md`.
3. Run `make docs`.
4. Commit the directory, the page and the picture. Git leaves out the training runs."""


def load_entries():
    return tables.rank_entries(
        Entry.open(record.parent) for record in sorted(DIRECTORY.glob("*/entry.json"))
    )


def format_table(table):
    alignments = [
        "---",
        *("--:" if cell[0] in "+-0123456789" else "---" for cell in table.rows[0][1:]),
    ]
    lines = [f"| {' | '.join(row)} |" for row in (table.header, alignments, *table.rows)]
    return "\n".join([table.title and f"**{table.title}**", "", *lines, "", table.footnote]).strip()


def format_page():
    entries = load_entries()
    costs = [
        [entry.name, format_duration(entry.seconds), f"`{entry.command}`"] for entry in entries
    ]
    footnote = "A cost is one core's time for one seed, in training and inside the agent at play."
    footnote += " The processor is an AMD Zen 3, unless the entry's description names another."
    parts = [
        *map(format_table, tables.build_tables(entries)),
        *tables.build_notes(entries),
        "## Commands and costs",
    ]
    parts.append(format_table(Table(["entry", "cost", "command"], costs, footnote)))
    for about in sorted(DIRECTORY.glob("*/about.md")):
        parts += [f"### {about.parent.name}", about.read_text(encoding="utf-8").strip()]
    return "\n\n".join([OPENING, *parts, CLOSING]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(format_page(), encoding="utf-8")
    charts.task_chart(load_entries()).savefig(PAGE.parent / "images" / "suite.png", dpi=160)

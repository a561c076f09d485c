"""The HTML report: one file, with no scripts and nothing to fetch."""

from html import escape
from pathlib import Path

from freshrec.evaluate.plots import plots
from freshrec.evaluate.tables import Summary, Table, tables, verdicts
from freshrec.terminal import printable
from recsys.errors import FreshrecError

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; }
body { max-width: 52rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.6rem; margin-bottom: .2rem; overflow-wrap: anywhere; }
h2 { font-size: 1.1rem; margin: 2.2rem 0 0; }
p, small { color: #596373; margin: .2rem 0 .7rem; }
ul { background: #eef5fa; border-left: 4px solid #0072b2; padding: .8rem 1rem; list-style: none; }
section { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem .6rem; text-align: right; white-space: nowrap; border-bottom: 1px solid #dde2e8; }
th:first-child, td:first-child { text-align: left; padding-left: 0; }
figure { margin: 0 0 .5rem; }
svg { width: 100%; height: auto; }
</style>"""


def write_report(path: Path, title: str, facts: str, summary: Summary) -> None:
    title, drawn = escape(printable(title)), plots(summary)
    findings = "".join(f"<li>{escape(sentence)}</li>" for sentence in verdicts(summary))
    parts = [
        _HEAD,
        f"<title>{title} · freshrec</title>\n<h1>{title}</h1>\n<p>{escape(facts)}</p>",
        f"<ul>{findings}</ul>" if findings else "",
        *(_section(table, drawn.get(table.title)) for table in tables(summary)),
        "</html>\n",
    ]
    try:
        path.write_text("\n".join(parts), encoding="utf-8")
    except OSError as error:
        raise FreshrecError(f"cannot write {path}: {error.strerror}") from None


def _section(table: Table, plot: str | None) -> str:
    title = escape(table.title)
    figure = f'<figure role="img" aria-label="A plot: {title}">{plot}</figure>' if plot else ""
    head = "".join(f"<th>{escape(heading)}</th>" for heading in table.head)
    rows = "\n".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in table.rows)
    return (
        f"<section><h2>{title}</h2>\n<p>{escape(table.caption)}</p>\n{figure}\n"
        f"<table><thead><tr>{head}</tr></thead>\n<tbody>{rows}</tbody></table></section>"
    )


def _cell(text: str) -> str:
    value, bracket, interval = escape(text).partition(" [")
    return f"<td>{value} <small>[{interval}</small></td>" if bracket else f"<td>{value}</td>"

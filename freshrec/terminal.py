"""Text for a terminal."""

from collections.abc import Iterator, Mapping
from typing import Any


def printable(text: str) -> str:
    """Spells out control characters, so that users' text cannot drive the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def outline(report: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    """A line for each field that has something to say, with nested ones indented."""
    for name, value in report.items():
        label = indent + printable(name)
        if isinstance(value, Mapping | list):
            if value:
                yield label
                for part in [value] if isinstance(value, Mapping) else value:
                    yield from outline(part if isinstance(part, Mapping) else {"-": part}, indent + "  ")
        elif isinstance(value, bool):
            yield f"{label:24} {'yes' if value else 'no'}"
        elif value is not None:
            yield f"{label:24} {f'{value:,}' if isinstance(value, int) else printable(str(value))}"


def runs_table(serving: str | None, runs: list[dict[str, Any]]) -> Iterator[str]:
    yield f"Serving: {serving or 'the fixed blend'}"
    if runs:
        yield f"\n{'Version':14}{'Trained (UTC)':21}{'Events':>11}{'NDCG@10':>9}{'Before':>8}  State"
    for run in runs:
        state = run.get("error") or ("worse, so dropped" if not run["promoted"] else "stored")
        if run["promoted"] and (run["model"] == serving or not run["stored"]):
            state = "serving" if run["model"] == serving else "deleted"
        scores = run.get("gate", {}).get("ndcg@10")
        judged = f"{scores['new']:9.4f}{scores['serving']:8.4f}" if scores else " " * 17
        events = f"{run['events']:,}" if "events" in run else ""
        yield f"{run['model'] or '-':14}{run['time'][:19]:21}{events:>11}{judged}  {printable(state)}"


def reject_groups(rejected: int, held: int, groups: list[dict[str, Any]]) -> Iterator[str]:
    yield f"{held:,} bad records are held, of {rejected:,} in all."
    for group in groups:
        yield "\n" + printable(f"{group['count']:,} in {group['source']}: {group['reason']}")
        yield from (f"  {printable(example)}" for example in group["examples"])


def experiment_tables(report: dict[str, Any]) -> Iterator[str]:
    if not report:
        yield "No placement in the settings has variants."
    for placement, experiment in report.items():
        yield f"{placement:20}{'Users':>10}{'Lists':>12}  {'Click-through':26}Conversion"
        for variant, figures in experiment["variants"].items():
            rates = [
                "{:.1%} [{:.1%}, {:.1%}]".format(figures[name]["rate"], *figures[name]["interval"])
                for name in ("click_through", "conversion")
            ]
            yield f"  {variant:18}{figures['users']:10,}{figures['lists']:12,}  {rates[0]:26}{rates[1]}"
        for verdict in experiment["verdicts"]:
            measure = verdict["measure"].replace("_", "-")
            yield f"  {verdict['better']} is better than {verdict['than']} in {measure}."
        yield "" if experiment["verdicts"] else "  No variant can be told from the first yet.\n"

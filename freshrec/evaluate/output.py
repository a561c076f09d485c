"""What the terminal shows: results on stdout, and all else on stderr."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich import box, table
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from freshrec.evaluate.tables import Summary, tables, verdicts
from freshrec.terminal import printable
from recsys.evaluation.log import Log
from recsys.evaluation.protocols import Split
from recsys.evaluation.run import Progress
from recsys.kernel import Array


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def note_failed_trainings(summary: Summary) -> None:
    for name, figures in summary.items():
        for number, run in enumerate(figures["trainings"], 1):
            if "error" in run:
                note(f"Training {number} of {name} failed, so it went on as it was: {run['error']}")


@contextmanager
def progress(total: int) -> Iterator[Progress]:
    """A bar on a terminal, and elsewhere a line for each stage."""
    console, stages = Console(stderr=True), [""]
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Bar(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=total)

        def update(stage: str, answered: int) -> None:
            bar.update(task, description=stage, completed=answered)
            if not console.is_terminal and stage != stages[-1]:
                stages.append(stage)
                note(f"{answered:,} of {total:,} questions answered; {stage}")

        yield update


def describe(split: Split) -> str:
    log, rules = split.log, split.rules
    ties = (
        "equal times in the file's order"
        if rules.keep_order
        else f"equal times shuffled with seed {rules.seed}"
    )
    return (
        f"{len(split.questions):,} questions from {len(set(split.users.tolist())):,} users, "
        f"{'repeats included' if rules.repeats else 'first contacts only'}. "
        f"{len(log):,} events, {len(log.users):,} users and {len(log.items):,} items; "
        f"{ties if log.timed.any() else 'no times, so the order of the rows stands for them'}."
    )


def describe_folds(log: Log, folds: list[Array], seed: int) -> str:
    return (
        f"{sum(map(len, folds)):,} ratings in {len(folds)} folds drawn with seed {seed}; "
        f"{len(log.users):,} users and {len(log.items):,} items."
    )


def show(title: str, facts: str, summary: Summary) -> None:
    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 110)
    console.print(printable(title), style="bold")
    console.print(facts)
    for each in tables(summary):
        console.print(f"\n{each.title}", style="bold")
        console.print(each.caption, style="dim")
        grid = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for place, heading in enumerate(each.head):
            grid.add_column(heading, justify="right" if place else "left", overflow="fold")
        for row in each.rows:
            grid.add_row(*row)
        console.print(grid)
    console.print("", *verdicts(summary), sep="\n", style="bold")

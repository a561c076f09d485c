"""Figures, and the one table that shows them."""

import platform
import re
from dataclasses import dataclass
from pathlib import Path

import psutil
from rich import box
from rich.console import Console
from rich.table import Table

from freshrec.evaluate import tables
from recsys.training.keras_setup import usable_cores


class BenchmarkError(RuntimeError):
    """A run went wrong, so it has no figure."""


@dataclass(frozen=True)
class Figure:
    """A rate if its unit ends in "/s", and otherwise a cost."""

    name: str
    value: float
    unit: str
    baseline: float | None = None
    against: str = ""

    @property
    def ratio(self) -> float | None:
        """How many times faster than the baseline."""
        if self.baseline is None:
            return None
        return self.value / self.baseline if self.unit.endswith("/s") else self.baseline / self.value


def print_report(title: str, figures: list[Figure]) -> None:
    table = Table("Work", box=box.MARKDOWN)
    for heading in ("freshrec", "Baseline", "Ratio"):
        table.add_column(heading, justify="right")
    table.add_column("The baseline is")
    for figure in figures:
        table.add_row(
            figure.name,
            _amount(figure.value, figure.unit),
            _amount(figure.baseline, figure.unit),
            "" if figure.ratio is None else f"{figure.ratio:.2f}×",
            figure.against,
        )
    print(f"\n{title}\n{_hardware()}")
    Console(width=200).print(table)  # wide enough that no row wraps when it goes to a file
    print("A ratio above 1 means that freshrec is faster.")


def markdown(table: tables.Table) -> str:
    rule = ["---"] + ["---:"] * (len(table.head) - 1)
    rows = ["| " + " | ".join(row) + " |" for row in (table.head, rule, *table.rows)]
    return "\n".join(["", f"**{table.title}.** {table.caption}", "", *rows])


def _amount(value: float | None, unit: str) -> str:
    return "" if value is None else f"{value:,.{0 if value >= 100 else 1}f} {unit}"


def _hardware() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return (
        f"{model[1] if model else platform.machine()}, {usable_cores()} cores shared by servers and load, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}"
    )

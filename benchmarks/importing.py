"""`freshrec import` of a million-row CSV file into an empty embedded service, from the command's start."""

import subprocess
import sys
import time

import polars as pl

from benchmarks.report import BenchmarkError, Figure
from benchmarks.rig import NO_SCHEDULED_TRAINING, PATIENCE, Rig
from ops.product import Product

ROWS = 1_000_000


def baseline(_rig: Rig) -> None:
    """There is no peer to run beside it."""


def measure(rig: Rig, _baseline: None) -> list[Figure]:
    table = pl.DataFrame(rig.history[:ROWS].records())
    unix = table.with_columns(pl.col("time").str.to_datetime(time_zone="UTC").dt.epoch("ms"))
    figures = []
    for name, rows in (("Unix times", unix), ("ISO times", table), ("no times", table.drop("time"))):
        rows.write_csv(file := rig.directory / "import.csv")
        with Product("--data", rig.directory / f"import {name}", env=NO_SCHEDULED_TRAINING) as product:
            began = time.perf_counter()
            command = [sys.executable, "-m", "freshrec", "import", file, "--url", product.url]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
                while (counted := product.status()["events"]) < len(rows):
                    if time.perf_counter() > began + PATIENCE or (
                        process.poll() is not None and product.status()["events"] < len(rows)
                    ):
                        raise BenchmarkError(f"Only {counted:,} rows were counted.")
                    time.sleep(0.1)
                rate = len(rows) / (time.perf_counter() - began)
                process.terminate()
        figures.append(Figure(f"Import of {len(rows):,} CSV rows with {name}, until counted", rate, "rows/s"))
    return figures

"""`freshrec import` of a million-row CSV file into an empty embedded service, from the command's start."""

import subprocess
import tempfile
import time
from pathlib import Path

import polars as pl

from benchmarks.report import BenchmarkError, Figure
from benchmarks.rig import NO_SCHEDULED_TRAINING, PATIENCE, Rig, command
from ops.product import Product

ROWS = 1_000_000


def measure(rig: Rig) -> list[Figure]:
    table = pl.DataFrame(rig.history[:ROWS].records())
    unix = table.with_columns(pl.col("time").str.to_datetime(time_zone="UTC").dt.epoch("ms"))
    figures = []
    for name, rows in (("Unix times", unix), ("ISO times", table), ("no times", table.drop("time"))):
        rows.write_csv(file := rig.directory / "import.csv")
        rate = import_rate(rig, file, len(rows))
        figures.append(Figure(f"Import of CSV rows with {name}, until counted", rate, "rows/s"))
    return figures


def import_rate(rig: Rig, path: Path, events: int) -> float:
    with (
        tempfile.TemporaryDirectory(dir=rig.directory) as data,
        Product("--data", data, env=NO_SCHEDULED_TRAINING) as product,
    ):
        began = time.perf_counter()
        with subprocess.Popen(
            command("import", path, "--url", product.url), stdout=subprocess.DEVNULL
        ) as process:
            while (counted := product.status()["events"]) < events:
                if time.perf_counter() > began + PATIENCE or (
                    process.poll() is not None and product.status()["events"] < events
                ):
                    raise BenchmarkError(f"Only {counted:,} rows were counted.")
                time.sleep(0.1)
            rate = events / (time.perf_counter() - began)
            process.terminate()
        product.kill()  # a last snapshot would only be deleted
    return rate

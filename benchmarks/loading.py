"""Starts the product on a backlog and times its way through it."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import httpx

from benchmarks.report import BenchmarkError
from ops.product import Product


@dataclass(frozen=True)
class Loaded:
    counts: list[tuple[float, int]]  # (seconds since the process started, events counted) at each change
    published: float  # seconds from the start until every list was published


def load(product: Product, events: int, timeout: float) -> Loaded:
    began = time.perf_counter()
    counts = [(0.0, 0)]
    # Counting may begin before the product calls itself ready, so watch it while it starts.
    with ThreadPoolExecutor(1) as pool:
        starting = pool.submit(product.start)
        try:
            while counts[-1][1] < events:
                time.sleep(0.05)
                if starting.done():
                    starting.result()
                    if not product.running or time.perf_counter() - began > timeout:
                        raise BenchmarkError(f"Only {counts[-1][1]:,} events were counted:\n{product.log()}")
                with suppress(httpx.HTTPError):  # not listening yet
                    if (count := product.status()["events"]) > counts[-1][1]:
                        counts.append((time.perf_counter() - began, count))
        except BaseException:
            product.kill()  # or leaving the pool would wait for the start
            raise
        starting.result()
    product.settle(events, timeout)
    return Loaded(counts, time.perf_counter() - began)

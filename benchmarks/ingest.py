"""Durable events over HTTP, in batches and singly."""

import asyncio
import re
import time
from collections.abc import Iterator
from contextlib import closing

import msgspec
import uvloop

from benchmarks.report import BenchmarkError, Figure
from benchmarks.rig import PATIENCE, Rig
from ops.server import HOST

CONNECTIONS = 16
SECONDS = 10  # a run ends then, or when its events are sent
BATCH = 1_000
BATCHED_EVENTS = 500_000
SINGLE_EVENTS = 50_000
HEAD = b"POST /v1/events HTTP/1.1\r\nHost: %b\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"


def measure(rig: Rig) -> list[Figure]:
    singles = list(rig.new_events(SINGLE_EVENTS).messages())
    batches = [batch.json() for batch in rig.new_events(BATCHED_EVENTS).batches(BATCH)]
    return [
        Figure(f"Durable HTTP events, {name}, {CONNECTIONS} connections", _rate(rig, bodies), "events/s")
        for name, bodies in [("singly", singles), (f"in batches of {BATCH:,}", batches)]
    ]


def _rate(rig: Rig, bodies: list[bytes]) -> float:
    product = rig.trained
    held = product.settle(timeout=PATIENCE)["events"]
    began = time.perf_counter()
    accepted = uvloop.run(post_all(product.port, bodies))
    seconds = time.perf_counter() - began
    product.settle(held + accepted, PATIENCE)  # every acknowledged event must be counted, once
    return accepted / seconds


async def post_all(port: int, bodies: list[bytes]) -> int:
    """The number of events accepted."""
    shared, deadline = iter(bodies), time.perf_counter() + SECONDS
    async with asyncio.timeout(SECONDS + 60):
        return sum(await asyncio.gather(*(_post(port, shared, deadline) for _ in range(CONNECTIONS))))


async def _post(port: int, bodies: Iterator[bytes], deadline: float) -> int:
    # Bare sockets, because an HTTP library would take more of the machine than the server does.
    reader, writer = await asyncio.open_connection(HOST, port)
    address = f"{HOST}:{port}".encode()
    accepted = 0
    with closing(writer):
        for body in bodies:
            writer.write(HEAD % (address, len(body)) + body)
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"(?i)content-length: (\d+)", head)
            answer = await reader.readexactly(int(length[1])) if length else b""
            if not head.startswith(b"HTTP/1.1 202") or (outcome := msgspec.json.decode(answer))["rejected"]:
                raise BenchmarkError(f"Events were refused:\n{(head + answer).decode()[:1000]}")
            accepted += outcome["accepted"]
            if time.perf_counter() > deadline:
                break
    return accepted

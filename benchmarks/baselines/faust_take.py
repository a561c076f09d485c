"""The usual way to read a topic in batches with Faust, doing nothing with them. Prints its rate."""

import asyncio
import sys
import time

import faust
import uvloop
from faust.contrib.asgi import faust_app_running


async def main(broker: str, topic: str, wanted: str, directory: str) -> None:
    app = faust.App("take-baseline", broker=f"kafka://{broker}", datadir=directory, web_enabled=False)
    rate = asyncio.get_running_loop().create_future()

    @app.agent(app.topic(topic))
    async def read(stream: faust.StreamT) -> None:
        began, count = None, 0
        async for batch in stream.take(1000, within=0.1):
            if began is None:  # like the product, it is timed from its first batch
                began = time.perf_counter()
                continue
            count += len(batch)
            if count >= int(wanted) and not rate.done():
                rate.set_result(count / (time.perf_counter() - began))

    async with faust_app_running(app):
        print(f"{await rate:.0f} events/s")
        await asyncio.sleep(60)  # the benchmark stops it once it has read that line


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))

"""The store on Redis. A share is one hash, so it stays in one cluster slot and is lost only as a whole."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any
from urllib.parse import urlsplit

import hiredis
import redis
import redis.asyncio
from redis.backoff import NoBackoff

from recsys.errors import FreshrecError, Unavailable
from serving.layout import RECORD_FIELD, SHARES, Key
from serving.stores.store import MAILBOX_SECONDS, MAILBOX_SIZE, Chunk

_TIMEOUT_SECONDS = 5
_pack: Any = hiredis.pack_command
# ARGV: the record's field, the expected record, the new one, whether to clear, then fields and values.
_COMPARE_AND_SET = """
local held = redis.call('HGET', KEYS[1], ARGV[1]) or ''
if held == ARGV[3] then return 1 end  -- a retry of a write that landed
if held ~= ARGV[2] then return 0 end
if ARGV[4] == '1' then redis.call('UNLINK', KEYS[1]) end
for k = 5, #ARGV, 2 do redis.call('HSET', KEYS[1], ARGV[k], ARGV[k + 1]) end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
return 1
"""


class RedisStore:
    def __init__(self, url: str, namespace: str) -> None:
        url = url if "://" in url else f"redis://{url}"
        options: dict[str, Any] = {"socket_connect_timeout": 2, "socket_timeout": _TIMEOUT_SECONDS}
        try:
            self._redis = redis.Redis.from_url(url, retry=redis.retry.Retry(NoBackoff(), 1), **options)
            self._pool = redis.asyncio.ConnectionPool.from_url(url, **options)
        except ValueError as error:
            raise FreshrecError(f"the Redis address is not like redis://HOST:PORT: {error}") from None
        self._address = urlsplit(url).netloc.rpartition("@")[2] or urlsplit(url).path  # without a password
        self._namespace = namespace
        self._hashes = [f"{namespace}:share:{share}".encode() for share in range(SHARES)]
        self._idle: list[Any] = []
        with self._reaching():
            self._redis.ping()

    def get(self, keys: Sequence[Key]) -> list[bytes | None]:
        with self._reaching(), self._redis.pipeline(transaction=False) as pipeline:
            for share, field in keys:
                pipeline.execute_command("HGET", self._hashes[share], field)
            return pipeline.execute()

    async def get_async(self, keys: Sequence[Key]) -> list[bytes | None]:
        commands = b"".join([_pack((b"HGET", self._hashes[share], field)) for share, field in keys])
        with self._reaching():
            try:
                return await self._exchange(commands, len(keys))
            except redis.ConnectionError:  # the kept connection may date from before a restart
                return await self._exchange(commands, len(keys))

    async def _exchange(self, commands: bytes, count: int) -> list[bytes | None]:
        # A bare connection, since a pipeline and its pool cost more than the rest of a lookup.
        connection = self._idle.pop() if self._idle else self._pool.make_connection()
        try:
            await connection.send_packed_command(commands, check_health=False)
            values = [await connection.read_response() for _ in range(count)]
        except BaseException:
            await connection.disconnect(nowait=True)
            raise
        self._idle.append(connection)
        return values

    def write(self, chunks: Sequence[Chunk]) -> list[bool]:
        with self._reaching(), self._redis.pipeline(transaction=False) as pipeline:
            for chunk in chunks:
                head = self._hashes[chunk.share], RECORD_FIELD, chunk.expected or b"", chunk.record
                values = chain.from_iterable(chunk.values.items())
                pipeline.execute_command("EVAL", _COMPARE_AND_SET, 1, *head, int(chunk.clear), *values)
            return [bool(written) for written in pipeline.execute()]

    def post(self, mailbox: str, message: bytes) -> None:
        key = self._mailbox(mailbox)
        with self._reaching(), self._redis.pipeline(transaction=False) as pipeline:
            pipeline.rpush(key, message)
            pipeline.ltrim(key, -MAILBOX_SIZE, -1)
            pipeline.expire(key, MAILBOX_SECONDS)
            pipeline.execute()

    def collect(self, mailbox: str, timeout: float) -> bytes | None:
        with self._reaching():
            popped: Any = self._redis.blpop([self._mailbox(mailbox)], min(timeout, _TIMEOUT_SECONDS / 2))
        return popped[1] if popped else None

    def _mailbox(self, name: str) -> str:
        return f"{self._namespace}:mailbox:{name}"

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, OSError) as error:
            raise Unavailable(f"cannot use Redis at {self._address}: {str(error)[-200:]}") from error

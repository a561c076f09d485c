"""The store on Redis or a Redis Cluster. A share is one hash: it has one slot, and is lost only whole."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any
from urllib.parse import urlsplit

import hiredis
import redis
import redis.asyncio
from redis.backoff import NoBackoff
from redis.exceptions import RedisClusterException

from recsys.errors import FreshrecError, Unavailable
from serving.layout import RECORD_FIELD, SHARES, Key
from serving.stores.store import MAILBOX_SECONDS, MAILBOX_SIZE, Chunk, Outcome

_TIMEOUT_SECONDS = 5
_OPTIONS: dict[str, Any] = {"socket_connect_timeout": 2, "socket_timeout": _TIMEOUT_SECONDS}
_pack: Any = hiredis.pack_command

# ARGV: the record's field, the expected record, the new one, whether to clear, then fields and values.
_COMPARE_AND_SET = """
local held = redis.call('HGET', KEYS[1], ARGV[1]) or ''
if held == ARGV[3] then return 1 end  -- a retry of a write that landed
if held ~= ARGV[2] then return 0 end
if ARGV[4] == '1' then redis.call('UNLINK', KEYS[1]) end
for k = 5, #ARGV, 2 do
  if ARGV[k + 1] == '' then redis.call('HDEL', KEYS[1], ARGV[k])
  else redis.call('HSET', KEYS[1], ARGV[k], ARGV[k + 1]) end
end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
return 1
"""


class RedisStore:
    def __init__(self, url: str, namespace: str) -> None:
        self._url = url = url if "://" in url else f"redis://{url}"
        self._namespace = namespace
        self._hashes = [f"{namespace}:share:{share}".encode() for share in range(SHARES)]
        self._idle: list[Any] = []
        self._writers: list[Any] = []
        self._async_cluster: Any = None
        try:
            parts = urlsplit(url)
            if "@" in parts.path + parts.query + parts.fragment:
                raise ValueError
            self.address = parts.netloc.rpartition("@")[2] or parts.path
            self.client: Any = redis.Redis.from_url(url, retry=redis.retry.Retry(NoBackoff(), 1), **_OPTIONS)
            self._pool = redis.asyncio.ConnectionPool.from_url(url, **_OPTIONS | {"socket_timeout": None})
        except ValueError, TypeError:  # their messages may quote the password
            raise FreshrecError(
                "the Redis address is not like redis://[:PASSWORD@]HOST:PORT, "
                "with any / ? or # in the password percent-encoded"
            ) from None
        with self.reaching():
            self._is_cluster = self._runs_as_cluster()
            if self._is_cluster:
                self.client = redis.RedisCluster.from_url(
                    url, retry=redis.retry.Retry(NoBackoff(), 2), **_OPTIONS
                )

    def get(self, keys: Sequence[Key]) -> list[bytes | None]:
        return self._run([("HGET", self._hashes[share], field) for share, field in keys])

    async def get_async(self, keys: Sequence[Key]) -> list[bytes | None]:
        with self.reaching():
            if self._is_cluster:
                return await self._get_from_cluster(keys)
            commands = b"".join([_pack((b"HGET", self._hashes[share], field)) for share, field in keys])
            try:
                return await self._exchange(commands, len(keys))
            except redis.ConnectionError:  # the kept connection may date from before a restart
                return await self._exchange(commands, len(keys))

    def write(self, chunks: Sequence[Chunk]) -> Outcome:
        commands = [
            (
                *("EVAL", _COMPARE_AND_SET, 1, self._hashes[chunk.share]),
                *(RECORD_FIELD, chunk.expected or b"", chunk.record, int(chunk.clear)),
                *chain.from_iterable(chunk.values.items()),
            )
            for chunk in chunks
        ]
        replies = self._run(commands).copy if self._is_cluster else self._start(commands)
        return lambda: list(map(bool, replies()))

    def fields(self, share: int) -> list[bytes]:
        with self.reaching():
            return self.client.hkeys(self._hashes[share])

    def scrub(self) -> None:
        """Redis's own files follow its operator's settings."""

    def post(self, mailbox: str, message: bytes) -> None:
        key = self._mailbox(mailbox)
        self._run(
            [("RPUSH", key, message), ("LTRIM", key, -MAILBOX_SIZE, -1), ("EXPIRE", key, MAILBOX_SECONDS)]
        )

    def collect(self, mailbox: str, timeout: float) -> bytes | None:
        with self.reaching():
            popped = self.client.blpop([self._mailbox(mailbox)], min(timeout, _TIMEOUT_SECONDS / 2))
        return popped[1] if popped else None

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, RedisClusterException, OSError) as error:
            # A pipeline's error begins with its command, which may hold users' data.
            cause = str(error).rpartition("caused error: ")[2][-200:]
            raise Unavailable(f"cannot use Redis at {self.address}: {cause}") from error

    def _runs_as_cluster(self) -> bool:
        self.client.ping()
        try:
            return bool(self.client.info("cluster").get("cluster_enabled"))
        except redis.ResponseError:  # INFO is not allowed to every user
            return False

    def _run(self, commands: Sequence[tuple[Any, ...]]) -> list[Any]:
        with self.reaching(), self.client.pipeline(transaction=False) as pipeline:
            for command in commands:
                pipeline.execute_command(*command)
            return pipeline.execute()

    def _start(self, commands: Sequence[tuple[Any, ...]]) -> Callable[[], list[Any]]:
        """Sends them now and reads their replies later, so that the caller can work meanwhile."""
        with self.reaching():  # the pool would check a connection each time, which takes a system call
            connection = (
                self._writers.pop() if self._writers else self.client.connection_pool.get_connection()
            )

        def replies() -> list[Any]:
            with self.reaching():
                try:
                    return [connection.read_response() for _ in commands]
                except redis.RedisError:  # a compare-and-set is safe to send again
                    connection.disconnect()
                    return self._run(commands)
                finally:
                    self._writers.append(connection)

        try:
            connection.send_packed_command([b"".join(map(_pack, commands))], check_health=False)
        except redis.RedisError:  # which has disconnected it
            self._writers.append(connection)
            return self._run(commands).copy
        return replies

    async def _get_from_cluster(self, keys: Sequence[Key]) -> list[bytes | None]:
        if self._async_cluster is None:
            retry = redis.asyncio.retry.Retry(NoBackoff(), 2)
            self._async_cluster = redis.asyncio.RedisCluster.from_url(self._url, retry=retry, **_OPTIONS)
        pipeline = self._async_cluster.pipeline()
        for share, field in keys:
            pipeline.hget(self._hashes[share], field)
        return await pipeline.execute()

    async def _exchange(self, commands: bytes, count: int) -> list[bytes | None]:
        # A bare connection, since a pipeline and its pool cost more than the rest of a lookup.
        connection = self._idle.pop() if self._idle else self._pool.make_connection()
        try:
            # The connection's own time-out would set a timer for each reply.
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                await connection.send_packed_command(commands, check_health=False)
                values = [await connection.read_response() for _ in range(count)]
        except BaseException as error:
            await connection.disconnect(nowait=True)
            if isinstance(error, TimeoutError):
                raise TimeoutError(f"no answer came within {_TIMEOUT_SECONDS} s") from None
            raise
        self._idle.append(connection)
        return values

    def _mailbox(self, name: str) -> str:
        return f"{self._namespace}:mailbox:{name}"

"""Opens the journal, the store and the shared folder that the settings name."""

import fcntl
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from freshrec.settings import Settings
from recsys.errors import FreshrecError
from serving.stores.database import poll
from serving.stores.store import Store
from streams.journals.journal import Journal

if TYPE_CHECKING:
    from streams.folder import Folder
    from streams.topics import Topics

_LOCK_SECONDS = 3  # time for the children of a killed parent to go


class Backends:
    """Each is opened, and its library imported, on first use."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @cached_property
    def directory(self) -> Path:
        directory = Path(self._settings.data).expanduser() / self._settings.namespace
        try:
            directory.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise FreshrecError(f"cannot use {directory} for data: {error.strerror}") from None
        return directory

    @cached_property
    def topics(self) -> Topics | None:
        settings = self._settings
        if not settings.kafka:
            if topic := next((each.topic for each in settings.source if each.topic), None):
                raise FreshrecError(f"a [[source]] names the topic {topic}, but no Kafka is set: add --kafka")
            return None
        from streams.cluster import Cluster
        from streams.topics import Topics

        return Topics(
            Cluster(settings.kafka, settings.namespace, settings.kafka_security),
            settings.source,
            settings.partitions,
        )

    @cached_property
    def journal(self) -> Journal:
        if self.topics and self._settings.journal_is_on_kafka:
            from streams.journals.kafka import KafkaJournal

            return KafkaJournal(self.topics.cluster)
        from streams.journals.sqlite import SqliteJournal

        return SqliteJournal(self.directory)

    @cached_property
    def store(self) -> Store:
        if self._settings.redis:
            from serving.stores.redis import RedisStore

            return RedisStore(self._settings.redis, self._settings.namespace)
        from serving.stores.sqlite import SqliteStore

        return SqliteStore(self.directory)

    @cached_property
    def folder(self) -> Folder:
        from streams.folder import Folder

        return Folder(self._settings.shared or str(self.directory), self.journal.id)

    def source_lag(self) -> int:
        return self.topics.lag(self.journal.id) if self.topics else 0

    def claim_sole_worker(self) -> None:
        """An embedded journal has no consumer group to divide the shares, so it takes one worker."""
        self._lock = (self.directory / "worker.lock").open("w")

        def locked() -> bool:
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            return True

        if not poll(locked, _LOCK_SECONDS):
            raise FreshrecError(
                f"another freshrec is using {self.directory}: stop it, or choose another --data"
            )

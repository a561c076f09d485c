"""The shares that this worker writes to. Every write is a compare-and-set on the share's record.

A write that finds another record there (a second publisher's, an older one, or none) loses the share.
Taking it again says from which position to republish, so one path serves every such failure.
"""

import os
import secrets
import socket
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from recsys.records.values import now
from serving import layout
from serving.layout import LAYOUT_VERSION, SHARES, Key, ShareRecord
from serving.stores.store import Chunk, Outcome, Store


class Shares:
    def __init__(self, store: Store, journal: str, settings: str) -> None:
        self._store = store
        self._journal = journal
        self._settings = settings
        self.worker = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(2)}", now()
        self._writes = self._lists = 0
        self.messages = 0  # that this worker's intake has journaled
        self._assigned: frozenset[int] = frozenset()
        self._records: dict[int, bytes] = {}
        self._completed: dict[int, int] = {}
        self._unconfirmed: tuple[list[Chunk], Outcome] | None = None
        self.held = np.zeros(SHARES, np.bool_)

    def assign(self, shares: frozenset[int]) -> None:
        self._assigned = shares
        for share in self._records.keys() - shares:
            self._lose(share)

    def lose_all(self) -> None:
        for share in list(self._records):
            self._lose(share)

    def take_missing(self, position: int, journal_end: Callable[[], int]) -> dict[int, int]:
        """Takes assigned shares. Returns for each the position through which it is already published."""
        missing = sorted(self._assigned - self._records.keys())
        if not missing:
            return {}
        self._confirm()
        chunks, end = [], cache(journal_end)
        for share, value in zip(
            missing, self._store.get([layout.record_key(s) for s in missing]), strict=True
        ):
            record = layout.decode(value, ShareRecord)
            ours = record and (record.journal, record.layout) == (self._journal, LAYOUT_VERSION)
            completed = record.completed if record and ours else -1
            if completed > position and completed <= end():
                continue  # what is there is newer than anything this worker could write yet
            self._completed[share] = completed if completed <= position else -1
            if record and record.settings != self._settings:  # its lists serve on, until each is made anew
                self._completed[share] = min(self._completed[share], 0)
            chunks.append(
                Chunk(share, value, self._record(share), {}, clear=not ours or completed > position)
            )
        self._send(chunks)
        self._confirm()
        return {chunk.share: self._completed[chunk.share] for chunk in chunks if self.held[chunk.share]}

    def user_names(self, share: int) -> list[str]:
        return layout.user_names(self._store.fields(share))

    def write(self, values: Mapping[Key, bytes]) -> None:
        """Does not wait for the store: the next write or checkpoint hears how it went."""
        if not values:
            return
        by_share: defaultdict[int, dict[bytes, bytes]] = defaultdict(dict)
        for (share, field), value in values.items():
            by_share[share][field] = value
        self._lists += len(values)
        self._write(by_share)

    def checkpoint(self, completed: int, status: bytes, pulse: bytes = b"") -> None:
        """Records progress in every share, which also finds any that was lost."""
        self._completed = dict.fromkeys(self._records, completed)
        share, field = layout.STATUS
        chunks: dict[int, dict[bytes, bytes]] = {each: {} for each in sorted(self._records)}
        for first in list(chunks)[:1]:
            chunks[first][layout.pulse_key(first)[1]] = pulse
        chunks.get(share, {})[field] = status
        self._write(chunks)
        self._confirm()

    def _write(self, by_share: Mapping[int, Mapping[bytes, bytes]]) -> None:
        self._confirm()
        held = [share for share in by_share if share in self._records]
        self._send(
            [Chunk(share, self._records[share], self._record(share), by_share[share]) for share in held]
        )

    def _record(self, share: int) -> bytes:
        self._writes += 1
        return layout.encode(
            ShareRecord(
                self._journal,
                *self.worker,
                self._writes,
                self._completed[share],
                now(),
                self._lists,
                self.messages,
                self._settings,
            )
        )

    def _send(self, chunks: list[Chunk]) -> None:
        if chunks:
            self._unconfirmed = chunks, self._store.write(chunks)
        for chunk in chunks:
            self._records[chunk.share], self.held[chunk.share] = chunk.record, True

    def _confirm(self) -> None:
        if self._unconfirmed:
            (chunks, outcome), self._unconfirmed = self._unconfirmed, None
            for chunk, written in zip(chunks, outcome(), strict=True):
                if not written:
                    self._lose(chunk.share)

    def _lose(self, share: int) -> None:
        self._records.pop(share, None)
        self.held[share] = False

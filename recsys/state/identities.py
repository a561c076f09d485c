"""Which ids are other names of an account, and which were erased."""

import re
from contextlib import suppress

import msgspec

from recsys.records.values import MAX_ID_BYTES, id_digest

_TOKENS = re.compile(rb'"(?:[^"\\]|\\.)*"'), re.compile(rb'[^\s",:;|{}\[\]]+')


class Identities:
    def __init__(self, aliases: dict[str, str], erased: dict[bytes, int]) -> None:
        self.aliases = aliases  # each straight to its account
        self.erased = erased  # by digest: the time of the erasure
        self._members: dict[str, list[str]] = {}
        for alias, account in aliases.items():
            self._members.setdefault(account, []).append(alias)

    def account(self, name: str) -> str:
        return self.aliases.get(name, name)

    def aliases_of(self, account: str) -> list[str]:
        return self._members.get(account, [])

    def merge(self, guest: str, into: str) -> list[str]:
        """Returns the ids that now lead to the account.

        A guest's first merge stands: on a shared device, a second would join two people's accounts.
        """
        account = self.account(into)
        if guest in self.aliases or guest == account:
            return []
        moved = [guest, *self._members.pop(guest, ())]
        self.aliases |= dict.fromkeys(moved, account)
        self._members.setdefault(account, []).extend(moved)
        return moved

    def erase(self, account: str, time: int) -> list[str]:
        """Returns the account's ids, of which only digests are kept."""
        names = [account, *self._members.pop(account, ())]
        for name in names:
            self.aliases.pop(name, None)
            self.bury(id_digest(name), time)
        return names

    def bury(self, digest: bytes, time: int) -> None:
        self.erased[digest] = max(self.erased.get(digest, 0), time)

    def erased_at(self, name: str) -> int | None:
        return self.erased.get(id_digest(name)) if self.erased else None

    def mentions_erased(self, record: bytes) -> bool:
        """For a record that could not be read: whether any of its strings or words is an erased id."""
        strings, words = (pattern.findall(record) for pattern in _TOKENS)
        names = {word.decode(errors="replace") for word in words}
        for string in strings:
            with suppress(ValueError):
                names.add(msgspec.json.decode(string))
        return any(self.erased_at(name) is not None for name in names if len(name) <= MAX_ID_BYTES)

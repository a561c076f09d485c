"""A lookup process's own copy of the catalogue: it turns item numbers into ids, and serves the filters."""

from typing import Any

import msgspec

from serving import layout
from serving.layout import PAGE_SIZE, CatalogIndex, CatalogPage
from serving.stores.store import Store


class CatalogCopy:
    def __init__(self) -> None:
        self._start_again("")

    def _start_again(self, journal: str) -> None:
        self.journal = journal
        self.ids: list[str] = []
        self.gone_at: list[int] = []
        self.groups: dict[int, str] = {}
        self._numbers: dict[str, int] = {}
        self._encoded: list[bytes] = []
        self._decoded: dict[int, dict[str, Any]] = {}
        self._digests: dict[int, bytes] = {}
        self._head: bytes | None = None

    def attributes(self, item: int) -> dict[str, Any]:
        if item not in self._decoded:
            self._decoded[item] = msgspec.json.decode(self._encoded[item] or b"{}")
        return self._decoded[item]

    def find(self, name: str) -> int:
        return self._numbers.get(name, -1)

    async def follow(self, store: Store, head: bytes | None) -> None:
        """Fetches the pages that changed, if `head` says that any did."""
        if head is None or head == self._head:
            return
        index = layout.decode((await store.get_async([layout.CATALOG_INDEX]))[0], CatalogIndex)
        if index is None:
            return
        known = self._digests if index.journal == self.journal else {}
        changed = [page for page, digest in enumerate(index.pages) if known.get(page) != digest]
        values = await store.get_async([layout.page_key(page) for page in changed]) if changed else []
        if index.journal != self.journal:
            self._start_again(index.journal)
        for number, value in zip(changed, values, strict=True):
            if value is None:
                return  # the store was emptied meanwhile
            self._install(number, value)
        self._head = head

    def _install(self, number: int, value: bytes) -> None:
        page = msgspec.msgpack.decode(value, type=CatalogPage)
        items = slice(number * PAGE_SIZE, number * PAGE_SIZE + len(page.ids))
        self.ids[items], self.gone_at[items], self._encoded[items] = page.ids, page.gone_at, page.attributes
        for item in range(items.start, items.stop):
            self._decoded.pop(item, None)
            self.groups.pop(item, None)
            self._numbers[self.ids[item]] = item
        self.groups |= page.groups
        self._digests[number] = layout.digest(value)

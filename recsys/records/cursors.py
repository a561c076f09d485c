"""A cursor holds the numbers of the items shown so far, so that any process can go on from it."""

import struct
from binascii import a2b_base64, b2a_base64
from collections.abc import Sequence

MAX_PAGED_ITEMS = 5_000
_TO_URL, _FROM_URL = bytes.maketrans(b"+/", b"-_"), bytes.maketrans(b"-_", b"+/")


def cursor_after(seen: Sequence[int], page: Sequence[int], n: int) -> str | None:
    """None at the end."""
    count = len(seen) + len(page)
    if len(page) < n or count > MAX_PAGED_ITEMS:
        return None
    return b2a_base64(struct.pack(f"<{count}I", *seen, *page)).translate(_TO_URL, b"=\n").decode()


def seen_in(cursor: object) -> list[int]:
    try:
        text = str(cursor).encode()
        packed = a2b_base64(text.translate(_FROM_URL) + b"=" * (-len(text) % 4), strict_mode=True)
        seen = list(struct.unpack(f"<{len(packed) // 4}I", packed))
        if len(seen) <= MAX_PAGED_ITEMS and max(seen, default=0) < 2**28:
            return seen
    except ValueError, struct.error:
        pass
    raise ValueError("cursor must be that of an earlier answer")

"""What a user must not be shown, packed so that it can be published beside their list."""

import struct

from msgspec import Struct

from recsys.records.lists import ListQuery
from recsys.records.placements import Arm
from recsys.records.values import SECOND

FOREVER = 2**32 - 1
_ITEM, _ITEM_UNTIL = struct.Struct("<I"), struct.Struct("<II")


class Own(Struct, array_like=True, gc=False):
    disliked: bytes = b""
    until: dict[str, bytes] = {}

    def hidden(self, query: ListQuery, arm: Arm, now: int) -> dict[int, str]:
        hidden = {}
        if arm.placement and not query.repeats and (arm.hiding or query.kind not in ("similar", "trending")):
            own = _ITEM_UNTIL.iter_unpack(self.until.get(arm.hiding, b""))
            hidden = {item: "own" for item, until in own if until * SECOND > now}
        return hidden | {item: "disliked" for (item,) in _ITEM.iter_unpack(self.disliked)}

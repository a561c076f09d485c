"""The `id` and `request` of the events that have one."""

from array import array

import msgspec

Note = tuple[str | None, str | None]


class Notes:
    def __init__(self, text: bytes = b"", ends: bytes = b"") -> None:
        self.text = bytearray(text)
        self.ends = array("q", ends)

    def add(self, note: Note) -> int:
        self.text += msgspec.msgpack.encode(note)
        self.ends.append(len(self.text))
        return len(self.ends) - 1

    def __getitem__(self, number: int) -> Note:
        if number < 0:
            return None, None
        start = self.ends[number - 1] if number else 0
        return msgspec.msgpack.decode(self.text[start : self.ends[number]], type=Note)

"""Cuts a request or a message into records."""

import json
import re
from typing import Any

import msgspec

MAX_MESSAGE_BYTES = 8 * 1024 * 1024
MAX_MESSAGE_RECORDS = 50_000
UNREADABLE = (ValueError, RecursionError)
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_REGISTRY_HEAD = 5  # a zero, and the schema's number

_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
check_json = msgspec.json.Decoder(msgspec.Raw).decode


class TooLarge(ValueError):
    pass


def split_records(message: bytes) -> list[Any]:
    """The JSON text of each record in an object, an array or JSON Lines. Binary data stays in one piece."""
    if len(message) > MAX_MESSAGE_BYTES:
        raise TooLarge(f"more than {MAX_MESSAGE_BYTES >> 20} MiB at once: send smaller batches")
    if message.startswith(b"\0") and message.startswith((b'{"', b"[{"), _REGISTRY_HEAD):
        message = message[_REGISTRY_HEAD:]  # JSON, as a schema registry's serialiser frames it
    if binary_format(message):
        return [message]
    message = message.removeprefix(_BYTE_ORDER_MARK).strip()
    records: list[Any]
    try:
        records = _decode_array(message) if message.startswith(b"[") else [check_json(message)]
    except UNREADABLE:
        records = _split_leniently(message) or list(filter(bytes.strip, message.splitlines()))
    if len(records) > MAX_MESSAGE_RECORDS:
        raise TooLarge(f"more than {MAX_MESSAGE_RECORDS:,} records at once: send smaller batches")
    return records


def binary_format(message: bytes) -> str | None:
    """What it seems to be, if it is not text."""
    head = message[:256]
    if head.removeprefix(_BYTE_ORDER_MARK).lstrip().startswith((b"{", b"[")) or not _CONTROL.search(head):
        return None
    if head.startswith(b"Obj\x01"):
        return "an Avro file"
    if head.startswith(b"\0") and len(head) > _REGISTRY_HEAD:
        return f"Avro or Protobuf from a schema registry (schema {int.from_bytes(head[1:_REGISTRY_HEAD])})"
    if head.startswith((b"\x1f\x8b", b"\xff\xfe", b"\xfe\xff")):
        return "gzip data" if head[0] == 0x1F else "UTF-16 text"
    return "binary data, such as Avro or Protobuf"


def _split_leniently(message: bytes) -> list[bytes]:
    """The elements of an array of which some are not strict JSON, such as NaN or half an emoji."""
    if not message.startswith(b"["):
        return []
    try:
        elements = json.loads(message.decode(errors="surrogateescape"), strict=False)
        return [json.dumps(element).encode() for element in elements]
    except UNREADABLE:
        return []

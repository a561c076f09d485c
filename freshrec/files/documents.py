"""Files of objects: JSON Lines, JSON, and Parquet with nested columns."""

import re
from collections.abc import Iterator
from typing import Any

import ijson
import msgspec

from freshrec.encoding import to_json
from freshrec.files.opening import Content, lines_of
from freshrec.files.options import Account, Unreadable
from freshrec.files.tables import parquet
from recsys.records.names import recognise
from recsys.records.parsing import decode_object, reason
from recsys.records.splitting import UNREADABLE

Record = dict[str, Any]
_encode_exactly = msgspec.json.Encoder(decimal_format="number").encode


def document_format(content: Content, kind: str, name: str) -> str | None:
    """None for a table."""
    if content.format == "Parquet":
        is_nested = any(each.is_nested() for each in parquet(content).collect_schema().dtypes())
        return "Parquet" if is_nested or kind != "events" else None
    if content.format != "text":
        return None
    start = next(filter(None, (piece.lstrip() for piece in content.text())), "")
    if re.match(r"\[\s*[{\]]", start):
        return "a JSON array"
    if not start or re.search(r"\.(jsonl|ndjson)\b", name.lower()):
        return "JSON Lines"
    if not start.startswith("{"):
        return None
    line, end, _ = start.partition("\n")
    return (
        "JSON Lines"
        if end and not line.rstrip().endswith(("{", "[", ",")) and len(start.strip()) > len(line)
        else "JSON"
    )


def documents(content: Content, form: str, kind: str, account: Account) -> Iterator[tuple[int, Record]]:
    """Each with its line or, in other forms, its place from 1."""
    if form == "JSON Lines":
        texts: Any = (line.encode() for line in lines_of(content.blocks()))
    elif form == "Parquet":
        batches = parquet(content).collect_batches(chunk_size=10_000)
        texts = (to_json(row) for batch in batches for row in batch.iter_rows(named=True))
    else:
        texts = map(_encode_exactly, _json_values(content, "item" if form == "a JSON array" else "", kind))
    for line, text in enumerate(texts, 1):
        if text.strip():
            try:
                yield line, decode_object(text)
            except UNREADABLE as error:
                account.reject(line, reason(error, text), None if text.lstrip().startswith(b"[") else text)


def _json_values(content: Content, prefix: str, kind: str) -> Iterator[Any]:
    try:
        pieces = ijson.from_iter(piece.encode() for piece in content.text() if piece)
        for value in ijson.items(pieces, prefix, multiple_values=True):
            yield from (_unwrapped(value, kind) if not prefix else None) or [value]
    except ijson.JSONError as error:
        raise Unreadable(f"it is not valid JSON ({' '.join(str(error).split()[:25])})") from None


def _unwrapped(value: Any, kind: str) -> list[Any] | None:
    """The records of a document such as {"events": [...]}."""
    if not isinstance(value, dict) or {"user", "item"} & recognise(kind, list(value)).keys():
        return None
    lists = [each for each in value.values() if each and isinstance(each, list) and isinstance(each[0], dict)]
    wraps = len(lists) == 1 and kind.removesuffix("s").replace("event", "user") in recognise(
        kind, list(lists[0][0])
    )
    return lists[0] if wraps else None

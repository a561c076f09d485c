"""Single fields as people send them. Each parser raises ValueError with the reason for a reject."""

import math
import time
from datetime import UTC, datetime, timedelta
from hashlib import blake2b

MAX_ID_BYTES = 256
SECOND = 1_000_000  # every time inside freshrec is in Unix microseconds
HOUR = 3600 * SECOND

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_LAST_TIME = (datetime(9999, 12, 31) - _NAIVE_EPOCH) // _MICROSECOND


def now() -> int:
    return time.time_ns() // 1000


def iso(microseconds: int) -> str:
    moment = _NAIVE_EPOCH + timedelta(microseconds=microseconds)
    fraction = microseconds % SECOND
    precision = "microseconds" if fraction % 1000 else "milliseconds" if fraction else "seconds"
    return moment.isoformat(timespec=precision) + "Z"


def quoted(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def parse_id(value: object, field: str) -> str:
    if type(value) is str:
        text = value
    elif type(value) is int:
        text = str(value)
    elif type(value) is float:
        if abs(value) >= 2**53:
            raise ValueError(f"{field} {value!r} has lost digits as a floating-point number: send it as text")
        text = str(int(value)) if value.is_integer() else repr(value)
    elif value is None:
        raise ValueError(f"{field} is missing")
    else:
        raise ValueError(f"{field} must be text or a number, not {quoted(value)}")
    if not text:
        raise ValueError(f"{field} is empty")
    if len(text) > MAX_ID_BYTES // 4 and len(text.encode()) > MAX_ID_BYTES:
        raise ValueError(f"{field} is longer than {MAX_ID_BYTES} bytes")
    return text


def id_digest(name: str) -> bytes:
    """All that is kept of an erased id. Backups hold these, so the recipe is fixed."""
    return blake2b(name.encode(), digest_size=16, person=b"freshrec erased").digest()


def parse_time(value: object, field: str = "time") -> int:
    """ISO 8601, or Unix seconds, milliseconds or microseconds, told apart by size."""
    try:
        stamp = _from_text(value.strip()) if type(value) is str else _from_number(value)
        if 0 <= stamp <= _LAST_TIME:
            return stamp
    except ValueError, OverflowError:
        pass
    raise ValueError(
        f"{field} {quoted(value)} is not ISO 8601 or Unix seconds, milliseconds or microseconds since 1970"
    )


def _from_number(value: object) -> int:
    if (type(value) is not int and type(value) is not float) or value >= 1e17:
        raise ValueError
    return round(value * (SECOND if value < 1e11 else 1000 if value < 1e14 else 1))


def _from_text(text: str) -> int:
    # Eight digits are an ISO date, 20260301, far more often than a second of 1970.
    if text.isdigit() and len(text) == 14 and text.startswith(("19", "20")):
        text = f"{text[:8]}T{text[8:]}"  # as milliseconds, 20260301120000 would be centuries away
    elif text.isdigit() and len(text) != 8:
        return _from_number(int(text))
    if "-" not in text and "T" not in text and not text.isdigit():
        return _from_number(float(text))
    moment = datetime.fromisoformat(text)
    return (moment - (_EPOCH if moment.tzinfo else _NAIVE_EPOCH)) // _MICROSECOND


def parse_rating(value: object) -> float:
    try:
        rating = float(value) if type(value) in (int, float, str) else math.nan  # type: ignore[arg-type]
    except ValueError, OverflowError:
        rating = math.nan
    if not abs(rating) <= 1e9:
        raise ValueError(f"rating {quoted(value)} is not a number between -1e9 and 1e9")
    return rating

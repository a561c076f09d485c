"""Python values as the JSON that the record parser reads."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec


def _plain(value: Any) -> Any:
    """A built-in twin for receipts and for what comes out of NumPy and pandas, without importing them."""
    if isinstance(value, str) or type(value).__name__ == "datetime64":
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, datetime):
        return value.isoformat()
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a value is of type {type(value).__name__}")


to_json = msgspec.json.Encoder(enc_hook=_plain).encode

"""Checks of the command's options, made before any long work."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from freshrec.settings import load_settings
from recsys.config import EngineConfig
from recsys.errors import FreshrecError


def engine_config(path: Path | None, options: list[str]) -> EngineConfig:
    """The settings' [engine] table under `options`: `alpha=2`, `weights.view=0.5`, `related.shrinkage=5`."""
    values = msgspec.to_builtins(load_settings(path).engine)
    for option in options:
        key, equals, text = option.partition("=")
        group, dot, name = key.strip().partition(".")
        if not (equals and group) or (dot and not name):
            raise FreshrecError(f"--set takes KEY=VALUE, such as related.shrinkage=5, not {option!r}")
        if not dot:
            values[group] = _value(text)
            continue
        table = values[group] if group in values else values["models"].setdefault(group, {})
        if not isinstance(table, dict):
            raise FreshrecError(f"bad option: {group} has no {name!r}")
        table[name] = _value(text)
    try:
        return msgspec.convert(values, EngineConfig, strict=False)
    except msgspec.ValidationError as error:
        raise FreshrecError(f"bad option: {error}") from None


def sweep_sizes(text: str | None) -> list[int]:
    if text is None:
        return []
    try:
        return sorted({int(part) for part in text.split(",")})
    except ValueError:
        raise FreshrecError(f"--candidates takes numbers such as 50,100,200,400, not {text!r}") from None


def check_writable(path: Path, inputs: Iterable[Path | None]) -> None:
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise FreshrecError(f"cannot write {path}: name a file in a folder that exists and is writable")
    if any(each and each.resolve() == path.resolve() for each in inputs):
        raise FreshrecError(f"cannot write {path}: it is one of the files to read")


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text

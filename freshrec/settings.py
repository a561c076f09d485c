"""Settings, from one TOML file, then FRESHREC_* variables, then flags."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from recsys.config import Config, EngineConfig, Positive
from recsys.errors import FreshrecError
from recsys.records.mapping import Source
from serving.keys import Keys
from streams.schedule import RetentionConfig, TrainingConfig
from streams.security import KafkaSecurity

_PREFIX = "FRESHREC_"
_FOR_THE_COMMAND_LINE = {"FRESHREC_CONFIG", "FRESHREC_URL", "FRESHREC_KEY", "FRESHREC_READ_KEY"}
Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]


class Settings(Config, frozen=True, kw_only=True):
    data: str = "freshrec-data"
    shared: str | None = None  # where snapshots and models go, if not in `data`
    host: str = "127.0.0.1"
    port: Port = 8080
    metrics_port: Port | None = None
    kafka: str | None = None
    kafka_security: KafkaSecurity = msgspec.field(default_factory=KafkaSecurity)
    source: tuple[Source, ...] = ()
    redis: str | None = None
    namespace: str = "freshrec"
    journal: Literal["auto", "embedded"] = "auto"
    partitions: Annotated[int, msgspec.Meta(ge=1, le=64)] = 8
    log_format: Literal["text", "json"] = "text"
    snapshot_minutes: Positive = 5.0
    engine: EngineConfig = msgspec.field(default_factory=EngineConfig)
    training: TrainingConfig = msgspec.field(default_factory=TrainingConfig)
    retention: RetentionConfig = msgspec.field(default_factory=RetentionConfig)
    keys: Keys = msgspec.field(default_factory=Keys)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", self.namespace):
            raise ValueError("namespace takes up to 100 letters, digits, dots, hyphens and underscores")
        for names in (
            [each.label for each in self.source],
            [each.topic for each in self.source if each.topic],
        ):
            if "" in names or len(set(names)) < len(names):
                raise ValueError("each [[source]] needs a name or a topic of its own")

    @property
    def journal_is_on_kafka(self) -> bool:
        return bool(self.kafka) and self.journal == "auto"


def load_settings(config: Path | None, **flags: Any) -> Settings:
    values = _from_file(config) if config else {}
    _add_environment(values, os.environ)
    values |= {name: value for name, value in flags.items() if value is not None}
    if "placements" in values and isinstance(engine := values.setdefault("engine", {}), dict):
        engine["placements"] = values.pop("placements")
    try:
        return msgspec.convert(values, Settings, strict=False)
    except msgspec.ValidationError as error:
        message = (
            str(error)
            .replace("Object contains unknown field", "unknown key")
            .replace("`$.", "`")
            .replace("engine.placements", "placements")
        )
        raise FreshrecError(f"bad setting: {message}") from None


def _from_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise FreshrecError(f"cannot read the settings in {path}: {error}") from None


def _add_environment(values: dict[str, Any], environment: Mapping[str, str]) -> None:
    """FRESHREC_ENGINE__ALPHA sets `alpha` under [engine]."""
    for variable, text in environment.items():
        if variable.startswith(_PREFIX) and variable not in _FOR_THE_COMMAND_LINE and text:
            *tables, key = variable.removeprefix(_PREFIX).lower().split("__")
            if (tables or [key])[0] not in (*Settings.__struct_fields__, "placements"):
                raise FreshrecError(f"bad setting: the variable {variable} names none")
            is_json = (tables or key in ("source", "placements")) and key != "password"
            try:
                table = values
                for name in tables:
                    table = table.setdefault(name, {})
                table[key] = json.loads(text) if is_json and text[0] in "[{" else text
            except (ValueError, TypeError, AttributeError) as error:
                raise FreshrecError(f"bad setting: {variable}: {error}") from None

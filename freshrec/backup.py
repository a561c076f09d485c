"""A backup is a folder of JSON Lines files, and a manifest that is written last."""

import json
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from freshrec.clients.blocking import Client
from recsys.errors import FreshrecError, NewerFormat
from recsys.records.entries import Kind

BACKUP_FORMAT = 1
MANIFEST = "manifest.json"
# In the order of restoring. Erasures come last: they would shut out what a user who came back has done since.
PARTS: dict[str, Kind] = {
    "merges": "catalog",
    "items": "items",
    "users": "users",
    "events": "events",
    "erased": "catalog",
}


def export(client: Client, folder: Path) -> Counter[str]:
    """Returns how many records each part holds."""
    counts, lines = Counter[str](dict.fromkeys([*PARTS, "served", "rejects"], 0)), client.export()
    try:
        if folder.exists() and any(folder.iterdir()):
            raise FreshrecError(f"{folder} is not empty: name a new folder")
        line = next(lines)  # an absent service leaves no folder behind
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with ExitStack() as stack:
            files: dict[str, IO[bytes]] = {
                part: stack.enter_context(_path(folder, part).open("wb")) for part in counts
            }
            while line != b'"end"':
                if line.startswith(b'"'):
                    part = json.loads(line)
                else:
                    files[part].write(line + b"\n")
                    counts[part] += 1
                line = next(lines)
        sizes = {
            part: {"records": count, "bytes": _path(folder, part).stat().st_size}
            for part, count in counts.items()
        }
        (folder / MANIFEST).write_text(json.dumps({"format": BACKUP_FORMAT, "parts": sizes}, indent=2) + "\n")
    except StopIteration:
        raise FreshrecError(
            f"the export was cut short, so {folder} is no backup: see `freshrec status`"
        ) from None
    except OSError as error:
        raise FreshrecError(f"cannot write in {folder}: {error.strerror}") from None
    return counts


def backup_files(folder: Path) -> list[tuple[Path, Kind]]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] > BACKUP_FORMAT:
            raise NewerFormat(f"the backup {folder}", manifest["format"], BACKUP_FORMAT)
        sizes = {part: manifest["parts"][part]["bytes"] for part in PARTS}
        for part, size in sizes.items():
            if _path(folder, part).stat().st_size != size:
                raise FreshrecError(
                    f"{_path(folder, part)} was cut or changed: import it by its name if that is meant"
                )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise FreshrecError(
            f"{folder} is a folder, but no whole backup from `freshrec export`: {error}"
        ) from None
    return [(_path(folder, part), kind) for part, kind in PARTS.items() if sizes[part]]


def _path(folder: Path, part: str) -> Path:
    return folder / f"{part}.jsonl"

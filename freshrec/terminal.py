"""Text for a terminal."""

from collections.abc import Iterator, Mapping
from typing import Any


def printable(text: str) -> str:
    """Spells out control characters, so that users' text cannot drive the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def outline(report: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    """A line for each field that has something to say, with nested ones indented."""
    for name, value in report.items():
        label = indent + printable(name)
        if isinstance(value, Mapping | list):
            if value:
                yield label
                for part in [value] if isinstance(value, Mapping) else value:
                    yield from outline(part if isinstance(part, Mapping) else {"-": part}, indent + "  ")
        elif isinstance(value, bool):
            yield f"{label:24} {'yes' if value else 'no'}"
        elif value is not None:
            yield f"{label:24} {f'{value:,}' if isinstance(value, int) else printable(str(value))}"

"""A trained model: plain arrays for each scorer that needs them, named by their content."""

import io
from dataclasses import dataclass
from hashlib import blake2b
from typing import IO

from recsys.archive import Damaged, read_archive, write_archive
from recsys.kernel import Array

MODEL_FORMAT = 3  # 2 added the rating models and the towers' biases, and 3 the ranker's slope
FIRST_FIT = "first fit: "  # begins the names of parts that only the next training run reads
Parts = dict[str, dict[str, Array]]


@dataclass(frozen=True)
class Model:
    parts: Parts

    def encode(self) -> tuple[str, bytes]:
        """Its name and its bytes."""
        arrays = {f"{part}/{key}": array for part, held in self.parts.items() for key, array in held.items()}
        file = io.BytesIO()
        write_archive(file, MODEL_FORMAT, list(self.parts), arrays)
        return _name(file), file.getvalue()

    @classmethod
    def read(cls, name: str, file: IO[bytes], to_serve: bool = False) -> Model:
        """`to_serve` leaves out the first fit."""
        unread = (FIRST_FIT,) if to_serve else ()
        names, arrays = read_archive(file, f"model {name}", MODEL_FORMAT, list[str], unread)
        if _name(file) != name:
            raise Damaged(f"model {name} is damaged: its content does not match its name")
        parts: Parts = {part: {} for part in names if not part.startswith(unread)}
        for path, array in arrays.items():
            part, key = path.split("/", 1)
            parts[part][key] = array
        return cls(parts)


def _name(file: IO[bytes]) -> str:
    file.seek(0)
    digest = blake2b(digest_size=6)
    while block := file.read(1 << 20):
        digest.update(block)
    return digest.hexdigest()

"""A trained model: plain arrays for each scorer that needs them, named by their content."""

import io
from dataclasses import dataclass
from hashlib import blake2b

from recsys.archive import Damaged, read_archive, write_archive
from recsys.kernel import Array

MODEL_FORMAT = 2  # which added the rating models, and the towers' biases
FIRST_FIT = "first fit: "  # begins the names of parts that only the next training run reads
Parts = dict[str, dict[str, Array]]


@dataclass(frozen=True)
class Model:
    parts: Parts

    def served(self) -> "Model":
        return Model({name: part for name, part in self.parts.items() if not name.startswith(FIRST_FIT)})

    def encode(self) -> tuple[str, bytes]:
        """Its name and its bytes."""
        arrays = {f"{part}/{key}": array for part, held in self.parts.items() for key, array in held.items()}
        file = io.BytesIO()
        write_archive(file, MODEL_FORMAT, list(self.parts), arrays)
        return _name(file.getvalue()), file.getvalue()

    @classmethod
    def decode(cls, name: str, content: bytes) -> "Model":
        names, arrays = read_archive(io.BytesIO(content), f"model {name}", MODEL_FORMAT, list[str])
        if _name(content) != name:
            raise Damaged(f"model {name} is damaged: its content does not match its name")
        parts: Parts = {part: {} for part in names}
        for path, array in arrays.items():
            part, key = path.split("/", 1)
            parts[part][key] = array
        return cls(parts)


def _name(content: bytes) -> str:
    return blake2b(content, digest_size=6).hexdigest()

"""From a path to bytes and lines, through any compression."""

import bz2
import gzip
import io
import lzma
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import IO, Any

import webencodings

from freshrec.files.options import Unreadable
from recsys.records.splitting import MAX_MESSAGE_BYTES

STANDARD_INPUT = "-"
_BLOCK_BYTES = 2 * 1024 * 1024
_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
_OPENERS |= {b"BZh%d1AY" % level: bz2.open for level in range(1, 9)}
_ZIP, _PARQUET, _OLD_WORKBOOK = b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0"
_DAMAGED = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile, gzip.BadGzipFile)


class Content:
    """A file that can be read again and again. A pipe is first copied to a temporary one."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self._encoding, self._raw = path, encoding, None
        with _failing_clearly():
            if str(path) == STANDARD_INPUT:
                self.path = self._copy(sys.stdin.buffer)
            elif not path.is_file():
                with path.open("rb") as pipe:
                    self.path = self._copy(pipe)
            self.size = self.path.stat().st_size
        with self.opened() as file:
            start = file.read(4)
        self.format = (
            "Parquet" if start == _PARQUET else "workbook" if start in (_ZIP, _OLD_WORKBOOK) else "text"
        )

    @property
    def position(self) -> int:
        return 0 if self._raw is None or self._raw.closed else self._raw.tell()

    @cached_property
    def plain_path(self) -> Path:
        """For the formats that are not read from start to end."""
        with self.opened() as file:
            return self.path if file is self._raw else self._copy(file)

    @contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        with _failing_clearly(), ExitStack() as stack:
            file: Any = stack.enter_context(self.path.open("rb"))
            self._raw, start = file, file.peek(8)
            if opener := next((each for magic, each in _OPENERS.items() if start.startswith(magic)), None):
                file = stack.enter_context(opener(file))
            elif start.startswith(_ZIP):
                file = _sole_member(file)
            yield file

    def text(self) -> Iterator[str]:
        """In pieces, with every line end as a line feed. A byte-order mark overrules the encoding."""
        ends = io.IncrementalNewlineDecoder(None, translate=True)
        with self.opened() as file:
            pieces, _ = webencodings.iter_decode(
                iter(lambda: file.read(_BLOCK_BYTES), b""), self._encoding, "strict"
            )
            for piece in pieces:
                if "\0" in piece:
                    raise Unreadable("it is not text, or is UTF-16 with no byte-order mark: see --encoding")
                # Files that were joined end to end have marks in the middle.
                yield ends.decode(piece).replace("\n\ufeff", "\n")
        yield ends.decode("", final=True)

    def blocks(self) -> Iterator[str]:
        """Whole lines, without the end of the last."""
        rest = ""
        for piece in self.text():
            block, end, rest = (rest + piece).rpartition("\n")
            if len(rest) > MAX_MESSAGE_BYTES:
                raise Unreadable(f"one of its lines is longer than {MAX_MESSAGE_BYTES >> 20} MiB")
            if end:
                yield block
        if rest:
            yield rest

    def _copy(self, source: IO[bytes]) -> Path:
        copy = tempfile.NamedTemporaryFile(prefix="freshrec-")  # noqa: SIM115 (it goes with this object)
        self._copies = [*getattr(self, "_copies", ()), copy]
        shutil.copyfileobj(source, copy)
        copy.flush()
        return Path(copy.name)


def _sole_member(file: IO[bytes]) -> IO[bytes]:
    """A workbook is a zip too, and stays whole."""
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if {"[Content_Types].xml", "mimetype"} & set(names):
        file.seek(0)
        return file
    if len(names) != 1:
        raise Unreadable(f"it holds {len(names)} files: unpack it, and name one")
    return archive.open(names[0])


@contextmanager
def _failing_clearly() -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 20) : error.end + 10]
        raise Unreadable(
            f"it is not {error.encoding.upper()} text (near {near!r}): "
            "name its encoding, as in --encoding windows-1252"
        ) from None
    except _DAMAGED as error:
        raise Unreadable(f"its compressed data is damaged or cut short ({error})") from None
    except OSError as error:
        raise Unreadable(error.strerror or str(error)) from None


def lines_of(blocks: Iterable[str]) -> Iterator[str]:
    return chain.from_iterable(block.split("\n") for block in blocks)

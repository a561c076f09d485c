"""The container of snapshots and models: a zip of plain arrays and a MessagePack header. Nothing is pickled.

Zip gives every member a checksum, and the archive's comment carries the format's version.
"""

import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from tokenize import TokenError
from typing import IO, Any

import msgspec
import numpy as np

from recsys.errors import FreshrecError, NewerFormat
from recsys.kernel import Array


class Damaged(FreshrecError):
    pass


def write_archive(file: IO[bytes], version: int, header: Any, arrays: Mapping[str, Array]) -> None:
    # ZipInfo's fixed date makes equal contents give equal bytes.
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = str(version).encode()
        archive.writestr(zipfile.ZipInfo("header"), msgspec.msgpack.encode(header))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name + ".npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_archive[Header](
    file: IO[bytes], what: str, version: int, header_type: type[Header], unread: tuple[str, ...] = ()
) -> tuple[Header, dict[str, Array]]:
    """Leaves out the arrays whose names begin with one of `unread`."""
    with _opened(file, what) as archive:
        if (found := int(archive.comment)) > version:
            raise NewerFormat(what, found, version)
        header = msgspec.msgpack.decode(archive.read("header"), type=header_type)
        arrays = {}
        for name in archive.namelist():
            if name != "header" and not name.startswith(unread):
                with archive.open(name) as member:
                    arrays[name.removesuffix(".npy")] = np.lib.format.read_array(member)
        return header, arrays


def check_archive(file: IO[bytes], what: str) -> None:
    with _opened(file, what) as archive:
        int(archive.comment)
        if member := archive.testzip():
            raise ValueError(f"{member} fails its checksum")


@contextmanager
def _opened(file: IO[bytes], what: str) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(file) as archive:
            yield archive
    except (
        zipfile.BadZipFile,
        ValueError,
        KeyError,
        EOFError,
        RuntimeError,
        SyntaxError,
        TokenError,
    ) as error:
        raise Damaged(f"{what} is damaged: {error}") from error

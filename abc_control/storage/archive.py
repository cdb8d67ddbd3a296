"""The container of a model file: an uncompressed zip of JSON and plain arrays, with a checksum.

docs/model-file.md describes the format.
"""

import hashlib
import io
import json
import math
import os
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from filelock import SoftFileLock
from numpy.typing import NDArray

from abc_control.common.errors import InputError
from abc_control.common.files import atomic_write, check_destination, head_of, orderly_exit
from abc_control.common.mapped import MappedFile

FORMAT_VERSION = 4
_MANIFEST = "abc-control.json"
_DIGESTS: dict[str, Any] = {"xxh3": xxhash.xxh3_128, "sha256": hashlib.sha256}
"""By the name of the last member. Format 1 has SHA-256, which takes 15 times as long."""
_ALIGNMENT = 64
_LEAST_MAPPED = 2**28  # bytes; a smaller file is read, so that nothing depends on it afterwards
_NAME_OFFSET = 30  # where a zip file has its first member's name
_LARGEST_MANIFEST = 2**30
_DAMAGE = (
    *(zipfile.BadZipFile, struct.error, EOFError, OSError),
    *(ValueError, KeyError, TypeError, RuntimeError),
)
_PATIENCE = 120  # seconds to wait for another edit to be written
Arrays = dict[str, NDArray[Any]]


def check_model_path(path: str | PathLike[str]) -> None:
    check_destination(path, "a model", is_archive)


def write_archive(path: str | PathLike[str], manifest: dict[str, Any], arrays: Arrays) -> str:
    """Return the checksum. A dataclass in the manifest is written as its fields."""
    check_model_path(path)
    manifest = {"format_version": FORMAT_VERSION, **manifest}
    kind = "sha256" if manifest["format_version"] == 1 else "xxh3"
    digest, content = _DIGESTS[kind](), json.dumps(manifest, default=asdict).encode()
    with atomic_write(Path(path)) as file, zipfile.ZipFile(file, "w") as archive:
        digest.update(_MANIFEST.encode() + content)
        archive.writestr(zipfile.ZipInfo(_MANIFEST), content)  # undated: equal models, equal bytes
        for name, given in arrays.items():
            array, info = np.ascontiguousarray(given), zipfile.ZipInfo(f"{name}.npy")
            info.file_size = array.nbytes  # from which zipfile knows if it needs 64-bit sizes
            digest.update(info.filename.encode())
            with archive.open(info, "w") as member:
                for part in (_header(array, file.tell()), array.reshape(-1).view(np.uint8).data):
                    digest.update(part)
                    member.write(part)
        archive.writestr(zipfile.ZipInfo(kind), digest.hexdigest())
    return digest.hexdigest()


def _header(array: NDArray[Any], offset: int) -> bytes:
    """numpy's, with as many more spaces as align the numbers in the file."""
    stream, extra = io.BytesIO(), -offset % _ALIGNMENT
    np.lib.format.write_array_header_1_0(stream, np.lib.format.header_data_from_array_1_0(array))
    magic, text = stream.getvalue()[:8], stream.getvalue()[10:-1] + b" " * extra + b"\n"
    return magic + struct.pack("<H", len(text)) + text


def checksum_of(path: str | PathLike[str]) -> str | None:
    """What a file says its checksum is; None if it is absent or damaged."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open(archive.namelist()[-1]) as member:
            return member.read(64).decode()
    except Exception:  # reading it in full names the cause
        return None


@contextmanager
def unchanged(path: Path, checksum: str | None) -> Iterator[None]:
    """Hold off other edits of a file, after making sure that none has been saved meanwhile."""
    with orderly_exit(), SoftFileLock(path.with_name(f".{path.name[:100]}.lock"), _PATIENCE):
        if checksum_of(path) not in (checksum, None):
            raise InputError(
                f"{path} was changed after this edit had loaded it, and that change would be lost. "
                "Nothing was written. Make the edit again, or save it under another name."
            )
        yield


def read_archive(path: str | PathLike[str]) -> tuple[dict[str, Any], Arrays]:
    return open_archive(path, mapped=False)[:2]


def open_archive(
    path: str | PathLike[str], mapped: bool
) -> tuple[dict[str, Any], Arrays, MappedFile | None]:
    """A large file's arrays stay in it, so that processes share them and little is copied."""
    path = Path(path)
    try:
        if not is_archive(head_of(path)):
            raise InputError(f"{path} is not an abc-control model. Make one with abc-control fit.")
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}.") from None
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            if (size := os.fstat(file.fileno()).st_size) >= _LEAST_MAPPED and mapped:
                source = MappedFile(path, file)
                return *_read_members(path, archive, memoryview(source)), source
            file.seek(0)
            file.readinto(content := np.zeros(size, np.uint8).data)
            return *_read_members(path, archive, content), None
    except InputError:
        raise
    except _DAMAGE as error:
        raise damaged(path, error) from None


def damaged(path: str | PathLike[str], reason: object) -> InputError:
    return InputError(
        f"the model {path} is cut short or was altered ({reason}). Restore a copy, or fit again."
    )


def is_archive(head: bytes) -> bool:
    """Whether a file starts as a model does. A model that was cut short still counts."""
    return head.startswith(b"PK") and head[_NAME_OFFSET:].startswith(_MANIFEST.encode())


def _read_members(
    path: Path, archive: zipfile.ZipFile, whole: memoryview
) -> tuple[dict[str, Any], Arrays]:
    first = archive.getinfo(_MANIFEST)
    if first.file_size > _LARGEST_MANIFEST or first.compress_type != zipfile.ZIP_STORED:
        raise ValueError("its manifest is compressed or too large")
    manifest = json.loads(archive.read(first))
    version = manifest["format_version"]
    if version > FORMAT_VERSION:
        raise InputError(
            f"the model {path} has format version {version}, from a newer abc-control; this one "
            f"reads up to version {FORMAT_VERSION}. Upgrade abc-control."
        )
    *members, last = archive.infolist()
    # Nothing is compressed, so no file can unpack to more than its own size.
    if sum(member.file_size for member in archive.infolist()) > len(whole) or any(
        member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()
    ):
        raise ValueError("it is compressed, or claims more content than it has")
    digest, contents = _DIGESTS[last.filename](), {}
    for member in members:
        lengths = struct.unpack_from("<HH", whole, member.header_offset + _NAME_OFFSET - 4)
        start = member.header_offset + _NAME_OFFSET + sum(lengths)
        contents[member.filename] = whole[start : start + member.file_size]
        digest.update(member.filename.encode())
        digest.update(contents[member.filename])
    if digest.hexdigest().encode() != archive.read(last):
        raise ValueError("its checksum does not match")
    del contents[_MANIFEST]
    return manifest, {name.removesuffix(".npy"): _array(part) for name, part in contents.items()}


def _array(content: memoryview) -> NDArray[Any]:
    """A view, or a copy if the content does not lie as the kernels need it."""
    stream = io.BytesIO(content[: 2**17])
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if fortran or dtype.kind not in "fibU":
        raise ValueError(f"it holds an array of {dtype}")
    flat = np.frombuffer(content, dtype, math.prod(shape), stream.tell())
    return np.require(flat.reshape(shape), dtype.newbyteorder("="), ["ALIGNED", "WRITEABLE"])

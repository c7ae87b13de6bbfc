"""Finding users' photos, and writing files so that a crash leaves no half of one."""

import os
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path

PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"}
    | {".pgm", ".ppm", ".avif", ".heic", ".heif"}
)


def find_photos(paths: Iterable[str | os.PathLike[str]]) -> Iterator[Path]:
    """Each file as given, and the photos anywhere under each folder, in order of name.

    A folder that cannot be listed is given as it is, so that reading it reports the cause.
    """
    for path in map(Path, paths):
        yield from _photos_under(path, frozenset()) if os.path.isdir(path) else [path]  # noqa: PTH112


def _photos_under(folder: Path, parents: frozenset[str]) -> Iterator[Path]:
    if (real := os.path.realpath(folder)) in parents:  # a link back to a folder above
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        yield folder
        return
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        path = folder / entry.name
        if os.path.isdir(entry):  # noqa: PTH112 - Path.is_dir raises where permission is denied
            yield from _photos_under(path, parents | {real})
        elif path.suffix.lower() in PHOTO_SUFFIXES:
            yield path


def photos_by_person(folder: str | os.PathLike[str]) -> Iterator[tuple[str, Path]]:
    """(name, photo) for a folder that has a subfolder per person. A loose photo is named by its file."""
    for photo in find_photos([folder]):
        inside = photo.relative_to(folder).parts
        yield (inside[0] if len(inside) > 1 else photo.stem), photo


def write_atomically(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

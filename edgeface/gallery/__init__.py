"""The people that a pipeline can name."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from edgeface.arrays import Floats, Ints
from edgeface.errors import GalleryError
from edgeface.gallery.index import Index, quantise
from edgeface.pack import EmbedderSpec, Pack


class Match(NamedTuple):
    name: str
    similarity: float


class Gallery:
    def __init__(
        self, path: str | os.PathLike[str] | None = None, *, space: EmbedderSpec | None = None
    ) -> None:
        space = space or Pack().manifest.embedder
        self._lock = threading.RLock()
        self._database = sqlite3.connect(path or ":memory:", check_same_thread=False)
        with self._database as database:
            database.execute("CREATE TABLE IF NOT EXISTS space (name TEXT PRIMARY KEY)")
            database.execute("CREATE TABLE IF NOT EXISTS centres (name TEXT, code BLOB)")
            database.execute(
                "INSERT INTO space SELECT ? WHERE NOT EXISTS (SELECT * FROM space)", [space.space]
            )
        if self._database.execute("SELECT name FROM space").fetchone()[0] != space.space:
            raise GalleryError(f"{path} was made by another embedder. Use the pack that made it.")
        self._index = Index(space.dimensions)
        self._names: list[str] = []
        for name, code in self._database.execute("SELECT name, code FROM centres"):
            self._index.append(np.frombuffer(code, np.int8)[None])
            self._names.append(name)

    def __len__(self) -> int:
        return len(set(self._names))

    def add(self, name: str, embedding: Floats) -> None:
        codes = quantise(embedding[None])
        with self._lock, self._database as database:
            database.execute("INSERT INTO centres VALUES (?, ?)", [name, codes.tobytes()])
            self._index.append(codes)
            self._names.append(name)

    @contextmanager
    def held(self) -> Iterator[Index]:
        """The current index. Its rows keep their meaning until the block ends."""
        with self._lock:
            yield self._index

    def rank(self, embeddings: Floats, candidates: Ints) -> list[list[Match]]:
        """The people among each embedding's candidate rows of the held index, nearest first."""
        if not self._names:
            return [[] for _ in embeddings]
        similarities = self._index.similarities(embeddings, candidates)
        return [
            [
                Match(self._names[row], cosine)
                for cosine, row in sorted(zip(cosines, rows, strict=True))[::-1]
                if row >= 0
            ]
            for cosines, rows in zip(similarities.tolist(), candidates.tolist(), strict=True)
        ]

    def close(self) -> None:
        self._database.close()

"""Kills two writers of one gallery at random moments, and checks every change that had returned.

python benchmarks/gallery_kills.py [--kills 200]
"""

import itertools
import os
import random
import signal
import tempfile
import time
import traceback
import zlib
from pathlib import Path
from typing import NoReturn

import numpy as np
import typer

from edgeface import Gallery


def main(kills: int = 200) -> None:
    chance = random.Random(0)
    expected: dict[str, bool] = {}
    changes = lost = mid_write = 0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "people.db")
        for round_ in range(0, kills, 2):
            heard, told = os.pipe()
            writers = [os.fork() or write(path, f"writer {round_ + n}", told) for n in range(2)]
            os.close(told)
            with os.fdopen(heard) as lines:
                # The first round may stop the file's creation.
                said = [lines.readline() for _ in range(chance.randint(1, 10) if round_ else 0)]
                for writer in writers:
                    time.sleep(chance.uniform(0, 0.02))
                    os.kill(writer, signal.SIGKILL)
                    lost += not os.WIFSIGNALED(os.waitpid(writer, 0)[1])
                said += lines
            mid_write += Path(f"{path}-journal").exists()
            for mark, name in ((line[0], line[1:-1]) for line in said):
                if mark == "?":
                    del expected[name]
                else:
                    expected[name] = mark == "+"
                    changes += 1
            with Gallery(path) as gallery:
                gallery.check()
                people = {person.name: person.centres[0] for person in gallery.people()}
            for name, present in expected.items():
                lost += present != (name in people and people[name] @ face_of(name) > 0.99)
    print(f"{kills} kills, {mid_write} with a journal open; changes: {changes}; lost or undone: {lost}")
    raise typer.Exit(bool(lost))


def write(path: Path, writer: str, pipe: int) -> NoReturn:
    """Says +NAME once someone is added, ?NAME before removing them, and -NAME after."""
    try:
        gallery = Gallery(path)
        for number in itertools.count():
            name = f"{writer}, person {number}"
            gallery.add(name, face_of(name))
            os.write(pipe, f"+{name}\n".encode())
            if number % 2:
                os.write(pipe, f"?{name}\n".encode())
                gallery.remove(name)
                os.write(pipe, f"-{name}\n".encode())
            else:
                gallery.add(name, face_of(name))
    except Exception:
        traceback.print_exc()
    os._exit(1)


def face_of(name: str) -> np.ndarray:
    face = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(256)
    return face / np.linalg.norm(face)


if __name__ == "__main__":
    typer.run(main)

"""The bundled photos by name, and a way to run the command line."""

import json
import subprocess
import sys
from pathlib import Path

from edgeface.demo import PEOPLE, PHOTOS

REPOSITORY = Path(__file__).parents[1]
OBAMA = PEOPLE / "Barack Obama/portrait.jpg"
BIDEN = PEOPLE / "Joe Biden/blue-room.jpg"
HOPPER = PEOPLE / "Grace Hopper/portrait.jpg"
OBAMA_SPEAKING = PHOTOS / "speech.jpg"
OBAMA_STANDING = PHOTOS / "blue-room.jpg"
STRANGER = PHOTOS / "astronaut.jpg"


def run_python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def run_edgeface(*arguments, **options):
    return run_python("-m", "edgeface", *arguments, **options)


def json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]

"""The docs' links lead somewhere, and the first examples that a reader meets run as written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import pytest

import edgeface
from tests.helpers import OBAMA, OBAMA_SPEAKING, REPOSITORY, run_python

PAGES = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md"), *REPOSITORY.glob("edgeface/*/*.md")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (REPOSITORY / page).read_text(), re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        assert not anchor or anchor in anchors(file), f"{target}#{anchor}"


@pytest.fixture
def folder(tmp_path):
    """Holds the files that the examples name."""
    shutil.copy(OBAMA, tmp_path / "ada.jpg")
    shutil.copy(OBAMA_SPEAKING, tmp_path / "party.jpg")
    (tmp_path / "photos").mkdir()
    shutil.copy(OBAMA_SPEAKING, tmp_path / "photos")
    frame = cv2.resize(edgeface.read_image(OBAMA_SPEAKING), (384, 512))
    video = cv2.VideoWriter(str(tmp_path / "door.mp4"), cv2.VideoWriter_fourcc(*"mp4v"), 10, (384, 512))
    for _ in range(5):
        video.write(frame)
    video.release()
    return tmp_path


@pytest.mark.parametrize(("page", "words"), [("README.md", "identified Ada"), ("docs/python.md", "['Ada']")])
def test_python_examples(page, words, folder):
    result = run_python("-c", "\n".join(blocks(page, "python")), cwd=folder)
    assert words in result.stdout, result.stderr


def test_command_examples(folder):
    settings = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    script = "\n".join(blocks("docs/commands.md", "sh"))
    output = subprocess.check_output(["sh", "-ec", script], cwd=folder, env=settings, text=True)
    assert '"file": "party.jpg", "name": "Ada"' in output
    assert (folder / "out/speech.jpg.faces.jpg").exists()

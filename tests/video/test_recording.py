import subprocess
import time

import cv2
import numpy as np
import pytest

from edgeface import OptionError, drawing
from edgeface.video import Recording, Source
from tests.video.servers import program


def read(path):
    video, frames = cv2.VideoCapture(str(path)), []
    while (frame := video.read()[1]) is not None:
        frames.append(frame)
    return frames


def share_of(colour, frame):
    return (np.abs(frame - np.array(colour)).max(2) < 30).mean()


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_each_source_gets_a_file_with_every_frame(pipeline, clip, picture, tmp_path, suffix):
    resized = [picture, cv2.resize(picture, (301, 203)), picture]
    list(pipeline.watch(clip, resized, outputs=[Recording(tmp_path / f"new/out{suffix}")]))
    first, second = (read(tmp_path / f"new/out-{number}{suffix}") for number in (1, 2))
    assert (len(first), len(second)) == (15, 3)
    assert share_of(drawing.COLOURS["known"], first[-1]) > 0.01
    assert share_of(drawing.COLOURS["unknown"], first[-1]) > 0.01


def test_a_live_recording_keeps_to_real_time(pipeline, picture, tmp_path):
    def frames():
        for _ in range(4):
            yield picture
            time.sleep(0.2)

    watch = pipeline.watch(Source(frames(), live=True, fps=50), outputs=[Recording(tmp_path / "out.mp4")])
    assert len(list(watch.frames())) <= 4
    assert len(read(tmp_path / "out.mp4")) > 10


def test_no_file_is_replaced(pipeline, clip):
    before = clip.read_bytes()
    with pytest.raises(OptionError, match="File exists"):
        list(pipeline.watch(clip, outputs=[Recording(clip)]))
    assert clip.read_bytes() == before
    with pytest.raises(OptionError, match=r"\.mp4"):
        Recording("out.txt")


@pytest.mark.parametrize(
    ("one", "other"), [("Жанна", "Ирина"), ("李雷", "王芳"), ("علي", "عمر"), ("Đỗ", "Łó")]
)
def test_names_in_any_script_get_their_own_letters(one, other):
    if not subprocess.check_output([program("fc-list"), f":charset={ord(one[-1]):x}"]):
        pytest.skip(f"no installed font has {one}")
    # Letters that a font lacks all come out as the same box.
    tags = [drawing._tag(f"{name} Ada 0.50", 24, (0, 0, 0)) for name in (one, other)]
    assert not np.array_equal(*tags)


def test_a_caption_is_cut_where_its_script_changes():
    assert drawing._runs("José 李 雷 محمد علي 0.61") == ["José ", "李 雷 ", "محمد علي ", "0.61"]

import numpy as np
import pytest

from edgeface import OptionError
from edgeface.clustering.examining import Sighting
from edgeface.clustering.workfile import NAME, open_work_file


def sighting(number):
    embedding = np.eye(16, dtype=np.float32)[number]
    return Sighting((0, 0, 9, 9), 0.9, 15, 3, [embedding], b"thumbnail %d." % number)


@pytest.fixture
def photos(tmp_path):
    photos = [tmp_path / f"{number}.jpg" for number in range(8)]
    with open_work_file(tmp_path / "out", "space") as work:
        for photo in photos:
            photo.write_bytes(b"before")
        for number, (photo, stamp) in enumerate(work.stale(photos, "settings").items()):
            work.put(photo, stamp, [sighting(number)])
    return photos


def test_only_changed_photos_or_settings_need_work(tmp_path, photos):
    photos[1].write_bytes(b"afterwards")
    with open_work_file(tmp_path / "out", "space") as work:
        assert list(work.stale(photos[:2], "settings")) == [photos[1]]
        assert list(work.stale(photos, "settings")) == [photos[1]]
        assert list(work.stale(photos, "other settings")) == photos


def test_a_deleted_photos_face_is_erased(tmp_path, photos):
    photos.pop().unlink()
    with open_work_file(tmp_path / "out", "space") as work:
        work.stale(photos, "settings")
    kept = b"".join(file.read_bytes() for file in (tmp_path / "out").iterdir())
    assert b"thumbnail 6." in kept and b"thumbnail 7." not in kept


def test_a_number_follows_its_faces_and_never_passes_to_others(tmp_path, photos):
    with open_work_file(tmp_path / "out", "space") as work:

        def number(labels):
            return work.number_groups(work.collection(photos, [16]).ids, np.array(labels)).tolist()

        assert number([0, 0, 0, 1, 1, -1, -1, -1]) == [1, 1, 1, 2, 2, -1, -1, -1]
        assert number([1, 1, 1, 0, 0, 0, 0, -1]) == [1, 1, 1, 2, 2, 2, 2, -1]
        assert number([1, 1, 1, 0, 0, 2, 2, -1]) == [1, 1, 1, 3, 3, 4, 4, -1]
        for place, face in {0: 0, 1: 1, 2: 2, 3: 10, 4: 11}.items():  # two photos now show other faces
            work.put(photos[place], "again", [sighting(face)])
        assert number([0, 0, 0, 1, 1, 2, 2, -1]) == [1, 1, 1, 5, 5, 4, 4, -1]


def test_it_is_private(tmp_path, photos):
    assert all(path.stat().st_mode & 0o077 == 0 for path in (tmp_path / "out", tmp_path / "out" / NAME))


def test_what_it_refuses(tmp_path, photos):
    def refuses(folder, space, cause):
        with pytest.raises(OptionError, match=cause), open_work_file(folder, space):
            pass

    refuses(tmp_path / "out", "another", "space 'space'")
    refuses(tmp_path, "space", "holds other files")
    refuses(photos[0], "space", "Cannot work in")
    with open_work_file(tmp_path / "out", "space"):
        refuses(tmp_path / "out", "space", "Wait for the run")
    (tmp_path / "out" / NAME).write_text("something else" * 100)
    refuses(tmp_path / "out", "space", "not a database")

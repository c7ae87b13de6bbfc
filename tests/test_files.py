from edgeface.files import find_photos, photos_by_person


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_folders_give_their_photos_and_nothing_else(tmp_path):
    make(tmp_path, "b.JPG", "a/é x.png", ".DS_Store", "Thumbs.db", "._b.JPG", ".git/c.jpg", "__MACOSX/d.jpg")
    (tmp_path / "empty").mkdir()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert list(find_photos([tmp_path])) == [tmp_path / "a/é x.png", tmp_path / "b.JPG"]


def test_a_named_file_is_always_given(tmp_path):
    assert list(find_photos([tmp_path / "missing.txt"])) == [tmp_path / "missing.txt"]


def test_people_are_named_by_folder_or_else_by_file(tmp_path):
    make(tmp_path, "Ada/1.jpg", "Ada/2020/2.jpg", "Grace Hopper.jpg")
    assert [name for name, _ in photos_by_person(tmp_path)] == ["Ada", "Ada", "Grace Hopper"]

"""libedgeface as CMake installs it, under C programs."""

import os
import shutil
import subprocess
import sys

import cv2
import pytest

import edgeface
from tests.helpers import OBAMA, OBAMA_SPEAKING, REPOSITORY, STRANGER

pytestmark = pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, check=False, **options)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()
    return result.stdout.decode()


def cmake(source, build, *settings):
    run("cmake", "-S", source, "-B", build, *settings)
    run("cmake", "--build", build)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    build, prefix = tmp_path_factory.mktemp("build"), tmp_path_factory.mktemp("prefix")
    settings = (
        "-DCMAKE_C_FLAGS=-Werror",
        "-DCMAKE_INSTALL_LIBDIR=lib",
        f"-DPython3_EXECUTABLE={sys.executable}",
    )
    cmake(REPOSITORY, build, "-DEDGEFACE_KERNELS=OFF", *settings)
    run("cmake", "--install", build, "--prefix", prefix)
    return prefix


@pytest.fixture(scope="module")
def sample(prefix, tmp_path_factory):
    build = tmp_path_factory.mktemp("sample")
    cmake(REPOSITORY / "samples/c", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    return build / "name_faces"


def test_the_sample_names_frames(sample):
    frames = b"".join(
        cv2.resize(edgeface.read_image(p), (400, 480)).tobytes() for p in (OBAMA_SPEAKING, STRANGER)
    )
    assert run(sample, "Barack", OBAMA, 400, 480, input=frames) == "frame 0: Barack\nframe 1: nobody known\n"


def test_threads_errors_and_fields(prefix, tmp_path):
    image, client = edgeface.read_image(OBAMA), tmp_path / "client"
    image.tofile(tmp_path / "frame")
    library = f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-ledgeface", "-pthread"
    run("cc", REPOSITORY / "tests/c/client.c", f"-I{prefix}/include", *library, "-o", client)
    # With a cold cache, Python's `signal` module gets imported, which likes to take Ctrl-C.
    cold = {**os.environ, "EDGEFACE_CACHE": str(tmp_path / "cache"), "CUDA_VISIBLE_DEVICES": ""}
    fields = run(client, image.shape[1], image.shape[0], tmp_path / "frame", tmp_path / "people.db", env=cold)
    with edgeface.Pipeline(device="cpu") as pipeline:
        (face,) = pipeline(image)
    expected = [face.score, face.quality, face.box[3], face.landmarks[4, 1]]
    assert list(map(float, fields.split())) == pytest.approx(expected, abs=1e-3)


def test_a_python_without_edgeface_is_named(sample, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path)
    settings = {**os.environ, "EDGEFACE_PYTHON": str(tmp_path / "bin/python")}
    result = subprocess.run([sample, "Ada", OBAMA, "1", "1"], capture_output=True, env=settings, check=False)
    assert result.returncode == 1
    assert f"Install edgeface for {tmp_path}/bin/python" in result.stderr.decode()

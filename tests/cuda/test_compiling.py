"""What NVIDIA's real compilers can prove without a GPU."""

import shutil
import subprocess

import pytest

from edgeface.errors import DeviceError
from edgeface.pack import Pack
from edgeface.precision import Lowering
from tests.helpers import REPOSITORY

kernels = pytest.importorskip("edgeface.backends.cuda.kernels")


@pytest.mark.parametrize("capability", [75, 87, 90])
def test_nvrtc_compiles_the_kernels(capability):
    assert kernels.compile_kernels(capability).startswith(b"\x7fELF")


def test_a_gpu_that_nvrtc_does_not_know_is_named():
    with pytest.raises(DeviceError, match="sm_11"):
        kernels.compile_kernels(11)


@pytest.mark.skipif(not (shutil.which("nvcc") and shutil.which("cmake")), reason="needs nvcc and CMake")
def test_cmake_compiles_them_under_the_name_that_the_runtime_looks_for(tmp_path):
    settings = "-DEDGEFACE_C_API=OFF", "-DEDGEFACE_ARCHITECTURES=87", f"-DEDGEFACE_KERNEL_DIR={tmp_path}"
    subprocess.run(["cmake", "-S", REPOSITORY, "-B", tmp_path / "build", *settings], check=True)
    subprocess.run(["cmake", "--build", tmp_path / "build"], check=True)
    assert b"letterbox" in (tmp_path / kernels.precompiled_name()).read_bytes()


@pytest.mark.parametrize("stage", Pack().stages)
def test_tensorrt_rtx_builds_the_builtin_engines(stage):
    pytest.importorskip("tensorrt_rtx")
    from edgeface.backends.cuda.builder import TARGET, BuildOptions, build_engine
    from edgeface.backends.cuda.shapes import Shapes

    pack = Pack()
    options = BuildOptions(*Shapes(pack, 640, 24 << 30).profile(stage), capability=89)
    half, full = (build_engine(Lowering(pack, stage, kind, TARGET), options) for kind in ("fp16", "fp32"))
    assert len(half) < 0.8 * len(full)

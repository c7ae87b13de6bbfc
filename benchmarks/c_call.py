"""A call to libedgeface against the same call in Python, taking turns in one process.

python benchmarks/c_call.py build/libedgeface.so FRAME
"""

import ctypes
import statistics
import sys
import time

import edgeface


class Frame(ctypes.Structure):
    _fields_ = (
        ("pixels", ctypes.c_void_p),
        ("width", ctypes.c_int),
        ("height", ctypes.c_int),
        ("stride", ctypes.c_size_t),
        ("format", ctypes.c_int),
        ("on_gpu", ctypes.c_int),
    )


def main(library_path, photo):
    library, image = ctypes.CDLL(library_path), edgeface.read_image(photo)
    library.edgeface_open.restype = ctypes.c_void_p
    handle, faces = ctypes.c_void_p(library.edgeface_open(None)), ctypes.c_void_p()
    frame = Frame(image.ctypes.data, image.shape[1], image.shape[0])

    def from_c():
        assert library.edgeface_identify(handle, ctypes.byref(frame), ctypes.byref(faces)) >= 0
        library.free(faces)

    with edgeface.Pipeline() as pipeline:
        times = {"C": [], "Python": []}
        for _ in range(300):
            for name, call in (("C", from_c), ("Python", lambda: pipeline(image))):
                start = time.perf_counter()
                call()
                times[name].append(1000 * (time.perf_counter() - start))
    library.edgeface_close(handle)
    c, python = map(statistics.median, times.values())
    print(f"C {c:.3f} ms, Python {python:.3f} ms: {c / python - 1:+.1%}, with {pipeline.runtime}")


if __name__ == "__main__":
    main(*sys.argv[1:])

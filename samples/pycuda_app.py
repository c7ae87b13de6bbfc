"""Names the faces in a frame that a pycuda app has on the GPU, without copying it.

python samples/pycuda_app.py people.db photo.jpg
"""

import sys

import pycuda.autoprimaryctx  # noqa: F401 - edgeface shares the primary context; autoinit would make another
from pycuda import gpuarray

import edgeface

gallery, photo = sys.argv[1:]
frame = gpuarray.to_gpu(edgeface.read_image(photo))  # in a real app, your own kernels make this

with edgeface.Pipeline(gallery, device="cuda") as pipeline:
    for face in pipeline(frame):
        print(face.name or face.status)

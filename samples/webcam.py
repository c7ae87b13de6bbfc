"""Enrols you from a webcam, then says who comes and goes.

python samples/webcam.py NAME [CAMERA]
"""

import sys

import edgeface

name, camera = sys.argv[1], sys.argv[2] if sys.argv[2:] else 0

with edgeface.Pipeline() as pipeline:
    print("Face the camera alone, and turn your head a little.")
    pipeline.enroll_from(name, camera)
    for event in pipeline.watch(camera):
        print(event.kind, event.name or "a stranger", flush=True)

"""Enrols one person from a photo, looks for them in another, and writes an annotated copy.

python samples/name_faces.py Ada ada.jpg party.jpg
"""

import sys

import cv2

import edgeface

name, portrait, photo = sys.argv[1:]

with edgeface.Pipeline() as pipeline:
    pipeline.enroll(name, portrait)
    faces = pipeline(photo)

for face in faces:
    print(face.name or face.status, f"{face.similarity:.2f}", [round(edge) for edge in face.box])
cv2.imwrite("annotated.jpg", edgeface.annotate(photo, faces))

"""The checks that a photo must pass before its face stands for a person."""

from edgeface.errors import EnrollmentError, FaceError
from edgeface.face import Face


def clear_face(subject: str, faces: list[Face], error: type[FaceError] = FaceError) -> Face:
    """The largest face, which must be good enough to tell from others."""
    if not faces:
        raise error(f"{subject} shows no face. Use a photo with a clear, upright face.")
    face = max(faces, key=lambda face: face.area)
    if face.status == "poor":
        raise error(f"{subject} shows a face that is too poor to recognise. Use a larger or sharper photo.")
    return face


def face_to_enroll(subject: str, faces: list[Face]) -> Face:
    if len(faces) > 1:
        raise EnrollmentError(f"{subject} shows {len(faces)} faces. Crop it to one.")
    return clear_face(subject, faces, EnrollmentError)

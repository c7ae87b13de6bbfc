from pathlib import Path
from typing import Annotated

import typer

from edgeface.cli import options
from edgeface.cli.output import Report, complain, note
from edgeface.errors import EnrollmentError, ImageError, OptionError


def enroll(
    who: Annotated[
        str, typer.Argument(metavar="NAME|FOLDER", help="A name, or a folder with one per person.")
    ],
    paths: Annotated[list[Path] | None, typer.Argument(help="That person's photos.", readable=False)] = None,
    as_json: options.JsonOption = False,
    gallery: options.GalleryOption = options.DEFAULT_GALLERY,
    pack: options.PackOption = None,
    device: options.DeviceOption = "auto",
    precision: options.PrecisionOption = "auto",
) -> None:
    """Add people to the gallery. Exits with 1 if some photos were refused."""
    from edgeface import Pipeline
    from edgeface.files import find_photos, photos_by_person
    from edgeface.progress import track

    if not paths and not Path(who).is_dir():
        raise OptionError(f"{who} is not a folder. Give a name and photos, or a folder with one per person.")
    named = [(who, photo) for photo in find_photos(paths)] if paths else list(photos_by_person(who))
    if not named:
        raise ImageError(
            f"There are no photos in {', '.join(map(str, paths)) if paths else who}. Check the path."
        )
    report, failures = Report(as_json, name=20, quality=7, file=0), 0
    with Pipeline(gallery, pack=pack, device=device, precision=precision) as pipeline:
        for name, photo in track(named, f"Enrolling with {pipeline.runtime}"):
            try:
                face = pipeline.enroll(name, photo)
            except (ImageError, EnrollmentError) as error:
                complain(error)
                failures += 1
            else:
                report.add({"name": name, "quality": round(face.quality, 2), "file": str(photo)})
        note(f"Enrolled {len(named) - failures} of {len(named)} photos in {gallery}.")
    raise typer.Exit(1 if failures else 0)

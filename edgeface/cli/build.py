from pathlib import Path
from typing import Annotated

import typer

from edgeface.cli import options
from edgeface.cli.output import complain


def build(
    pack: Annotated[
        Path | None,
        typer.Argument(envvar="EDGEFACE_PACK", help="A pack's folder.  [default: the built-in pack]"),
    ] = None,
    pack_option: Annotated[Path | None, typer.Option("--pack", hidden=True)] = None,
    export: Annotated[
        Path | None, typer.Option(help="Also write ONNX files and engines for trtexec to this folder.")
    ] = None,
    as_json: options.JsonOption = False,
    detect_size: options.DetectSizeOption = None,
    device: options.DeviceOption = "auto",
    precision: options.PrecisionOption = "auto",
) -> None:
    """Build a pack's engines for this device, check them against its references, and time them."""
    from edgeface.checks import print_checks
    from edgeface.checks.building import build as build_stages
    from edgeface.pack import Pack

    opened = Pack(pack_option or pack)
    checks = list(build_stages(opened, device, precision, detect_size, export))
    print_checks(checks, as_json)
    for check in checks:
        if not check.passed:
            complain(check.explain(opened))
    raise typer.Exit(not all(check.passed for check in checks))

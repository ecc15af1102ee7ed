"""Pictures that commands draw with `--plot`."""

import io
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mathcheck.cli.common import OutputPath, Refusal, write_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


class PicturePath(OutputPath):
    """A picture to be drawn after the run, refused before it if it cannot be."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        path = super().convert(value, param, ctx)
        if path.suffix.lower() not in PICTURE_SUFFIXES:
            self.fail(f"{path} must end in one of {', '.join(PICTURE_SUFFIXES)}", param, ctx)
        if not find_spec("matplotlib"):
            raise Refusal("--plot needs matplotlib: pip install matplotlib")
        return path


def write_picture(path: Path, figure: "Figure") -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format=path.suffix[1:])
    write_file(path, picture.getvalue())

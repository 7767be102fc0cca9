"""Saving a figure as a static image."""

import os
from pathlib import Path
from typing import Any

from foldwise.errors import FoldwiseError, InputError
from foldwise.storage.atomic import write_files

_FORMATS = ("svg", "pdf", "png")
_DEFAULT_HEIGHT = 500


def save(
    figure: Any, path: str | os.PathLike[str], *, width: int = 800, height: int | None = None, scale: float = 3
) -> None:
    """Write a figure as SVG, PDF or PNG, by the path's extension. A PNG is `scale` times `width` pixels wide.

    It needs the `export` extra, and Chrome or Chromium.
    """
    destination = Path(path).expanduser()
    image_format = destination.suffix.lower().removeprefix(".")
    if image_format not in _FORMATS:
        raise InputError(f'A figure is saved as .svg, .pdf or .png, not as "{destination.name}".')
    try:
        import kaleido
        from kaleido.errors import ChromeNotFoundError
    except ImportError:
        raise FoldwiseError('Saving a figure needs the "export" extra, which is `pip install kaleido`.') from None
    options = {
        "format": image_format,
        "width": width,
        "height": height or figure.layout.height or _DEFAULT_HEIGHT,
        "scale": scale if image_format == "png" else 1,
    }
    try:
        # MathJax is off because it would be fetched from the internet.
        content = kaleido.calc_fig_sync(figure, options, kopts={"mathjax": False})
    except ChromeNotFoundError:
        raise FoldwiseError("Saving a figure needs Chrome or Chromium. Install one, or set BROWSER_PATH.") from None
    write_files({destination: content})

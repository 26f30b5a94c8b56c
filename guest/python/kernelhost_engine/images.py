"""Smaller images for a client whose socket closes on a large message."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

FORMATS = {"image/png": "PNG", "image/jpeg": "JPEG"}


@contextmanager
def at_most(shell: Any, size: int) -> Iterator[None]:
    """`size` is of an image in base64."""
    formatter = shell.display_formatter
    usual = formatter.format

    def format_smaller(value: Any, *arguments: Any, **options: Any) -> tuple[Any, Any]:
        bundle, metadata = usual(value, *arguments, **options)
        for kind in FORMATS.keys() & bundle.keys():
            with suppress(Exception):  # without Pillow, the gateway says what it left out
                bundle[kind] = _shrunk(bundle[kind], FORMATS[kind], size * 3 // 4)
        return bundle, metadata

    formatter.format = format_smaller
    try:
        yield
    finally:
        formatter.format = usual


def _shrunk(given: str | bytes, name: str, size: int) -> str | bytes:
    data = base64.b64decode(given) if isinstance(given, str) else given
    if len(data) <= size:
        return given
    from PIL import Image

    image, scale = Image.open(io.BytesIO(data)), 1.0
    while len(data) > size:
        scale *= 0.9 * (size / len(data)) ** 0.5
        saved = io.BytesIO()
        image.resize((int(image.width * scale), int(image.height * scale))).save(saved, name)
        data = saved.getvalue()
    return base64.b64encode(data).decode()

"""Pictures that are committed get a palette, which makes them about a third of the size."""

import io

from PIL import Image


def shrink(png: bytes, colors: int = 192) -> bytes:
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    # Unlike the default method, this one keeps rare colours, such as a legend's.
    small = picture.quantize(colors, Image.Quantize.MAXCOVERAGE, 1, dither=Image.Dither.NONE)
    palette, background = small.getpalette(), 3 * small.getpixel((0, 0))
    palette[background : background + 3] = picture.getpixel((0, 0))  # white must stay white
    small.putpalette(palette)
    small.save(result := io.BytesIO(), "png", optimize=True)
    return result.getvalue()

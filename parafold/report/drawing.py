"""Axes, images and colour bars as PNG. A plot takes milliseconds, since a screen has thousands of them."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageColor, ImageDraw, ImageFont

# Pixels are indices into a palette: greys first, so that smoothed text works; then single colours; then a ramp.
PAPER, GRID, FAINT, INK = 0, 6, 11, 31
FIRST_COLOUR = 32
_RAMP_START, _RAMP_LENGTH = 48, 200
_TEXT_SIZE = 20  # pixels; pages show a plot at about half its size
_TICK, _GAP = 7, 5


@dataclass(frozen=True)
class Box:
    left: int
    top: int
    width: int
    height: int

    @property
    def right(self) -> int:
        return self.left + self.width

    @property
    def bottom(self) -> int:
        return self.top + self.height

    def x(self, share: float) -> int:
        return self.left + round(share * self.width)

    def y(self, share: float) -> int:
        """From the top."""
        return self.top + round(share * self.height)


def shades(shares: np.ndarray) -> UInt8[np.ndarray, "..."]:
    """The ramp's colours for numbers from 0 to 1."""
    return (_RAMP_START + np.clip(shares, 0, 1) * (_RAMP_LENGTH - 1) + 0.5).astype(np.uint8)


def round_ticks(most: float, count: int) -> range:
    """Up to about `count` round numbers from 0 to `most`."""
    step = next(s for power in range(10) for s in (10**power, 2 * 10**power, 5 * 10**power) if most / s <= count)
    return range(0, int(most) + 1, step)


def text_width(text: str) -> int:
    return _label(text, False).width


class Plot:
    def __init__(self, size: tuple[int, int], box: Box, ramp: tuple[str, ...] = (), colours: tuple[str, ...] = ()):
        self.box, self._palette = box, _palette(ramp, colours)
        self._image = Image.new("L", size, PAPER)
        self.draw = ImageDraw.Draw(self._image)

    def text(self, x: int, y: int, text: str, anchor: tuple[float, float] = (0.5, 0.5), turned: bool = False) -> None:
        """`anchor` is the point of the text, in shares of its width and height, that goes to x, y."""
        mask = _label(text, turned)
        self._image.paste(INK, (x - round(anchor[0] * mask.width), y - round(anchor[1] * mask.height)), mask)

    def fill(self, pixels: UInt8[np.ndarray, "rows columns"], box: Box | None = None) -> None:
        box = box or self.box
        resized = Image.fromarray(pixels).resize((box.width, box.height), Image.Resampling.NEAREST)
        self._image.paste(resized, (box.left, box.top))

    def curve(self, heights: np.ndarray, colour: int, width: int) -> None:
        """One height from 0 to 1 for each of the equal columns."""
        xs = self.box.left + (np.arange(len(heights)) + 0.5) / len(heights) * self.box.width
        self.draw.line(np.stack([xs, self.box.bottom - heights * self.box.height], 1).ravel().tolist(), colour, width)

    def frame(self, box: Box | None = None) -> None:
        box = box or self.box
        self.draw.rectangle((box.left - 1, box.top - 1, box.right, box.bottom), outline=INK)

    def x_axis(self, title: str, ticks: Sequence[tuple[float, str]]) -> None:
        for share, label in ticks:
            x = self.box.x(share)
            self.draw.line((x, self.box.bottom, x, self.box.bottom + _TICK), INK)
            self.text(x, self.box.bottom + _TICK, label, (0.5, 0))
        self.text(self.box.x(0.5), self._image.height - _GAP, title, (0.5, 1))

    def y_axis(self, title: str, ticks: Sequence[tuple[float, str]]) -> None:
        for share, label in ticks:
            y = self.box.y(share)
            self.draw.line((self.box.left - _TICK, y, self.box.left, y), INK)
            self.text(self.box.left - _TICK - _GAP, y, label, (1, 0.5))
        self.text(_GAP, self.box.y(0.5), title, (0, 0.5), turned=True)

    def colour_bar(self, title: str, ticks: Sequence[tuple[float, str]], box: Box | None = None) -> None:
        bar = box or Box(self.box.right + 18, self.box.top, 18, self.box.height)
        self.fill(shades(np.linspace(1, 0, _RAMP_LENGTH)[:, None]), bar)
        self.frame(bar)
        for share, label in ticks:
            self.text(bar.right + _TICK, bar.y(1 - share), label, (0, 0.5))
        self.text(self._image.width - _GAP, bar.y(0.5), title, (1, 0.5), turned=True)

    def png(self) -> bytes:
        image, stream = self._image.copy(), io.BytesIO()
        image.putpalette(self._palette)
        image.save(stream, "png", compress_level=2)
        return stream.getvalue()


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(_TEXT_SIZE)


@lru_cache(maxsize=4096)
def _label(text: str, turned: bool) -> Image.Image:
    mask = Image.new("L", (round(_font().getlength(text)) + 2, _TEXT_SIZE + 6))
    ImageDraw.Draw(mask).text((1, 0), text, 255, _font())
    return mask.transpose(Image.Transpose.ROTATE_90) if turned else mask


@cache
def _palette(ramp: tuple[str, ...], colours: tuple[str, ...]) -> bytes:
    def blend(stops: Sequence[str], count: int) -> np.ndarray:
        channels = np.array([ImageColor.getrgb(stop) for stop in stops]).T
        return np.stack([np.interp(np.linspace(0, len(stops) - 1, count), range(len(stops)), c) for c in channels], 1)

    palette = np.zeros((256, 3))
    palette[: INK + 1] = blend(("#ffffff", "#1c2430"), INK + 1)
    for index, colour in enumerate(colours, start=FIRST_COLOUR):
        palette[index] = ImageColor.getrgb(colour)
    if ramp:
        palette[_RAMP_START : _RAMP_START + _RAMP_LENGTH] = blend(ramp, _RAMP_LENGTH)
    return palette.round().astype(np.uint8).tobytes()

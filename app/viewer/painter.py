"""A frame as a picture, for films. page/paint.js draws the same frames in a browser."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ...runtime.sketch import Area
from ...traces.plain import printable
from .frames import SPAN, Dots, Frame, Map
from .inks import SHADE_COLOURS, Theme

OVERSAMPLE = 2  # Pillow draws hard edges, so it draws large and shrinks
MARGIN, FOOT, TEXT = 24, 28, 12  # pixels
MIN_LABELLED = 70  # the width of the narrowest ground that gets its label
DART = np.array([(0, -1.35), (1, 1), (0, 0.45), (-1, 1)])


def size_for(drawn: Map, width: int) -> tuple[int, int]:
    height = (width - 2 * MARGIN) * min(max(drawn.height / drawn.width, 0.2), 1.0)
    return width, round(height) + 2 * MARGIN + FOOT


class Painter:
    def __init__(self, size: tuple[int, int], theme: Theme, shade: str | None) -> None:
        self.size, self.theme, self.shade = size, theme, shade
        self.font = ImageFont.load_default(TEXT * OVERSAMPLE)

    def paint(self, frame: Frame, drawn: Map) -> Image.Image:
        width, height = (side * OVERSAMPLE for side in self.size)
        margin, foot = MARGIN * OVERSAMPLE, FOOT * OVERSAMPLE
        room = np.array([width - 2 * margin, height - 2 * margin - foot])
        extent = np.array([drawn.width, drawn.height])
        self.scale = float((room / extent).min())
        self.corner = margin + (room - self.scale * extent) / 2
        image = Image.new("RGB", (width, height), self.theme.paper)
        self.pen = ImageDraw.Draw(image)
        for area in drawn.grounds:
            self._area(area)
        self._layers(image, drawn)
        for line in drawn.lines:
            points = self._place(np.reshape(line.points, (-1, 2))).ravel().tolist()
            self.pen.line(points, line.colour, max(round(line.width * self.scale), 1), "curve")
        for area in drawn.areas:
            self._area(area)
        self._trim(extent)
        self._dots(frame, drawn.dots, extent)
        for area in drawn.grounds:
            if area.width * self.scale > MIN_LABELLED * OVERSAMPLE:
                self._write(self._place((area.x, area.y)) - (0, 4), area.label, "ld")
        for area in drawn.areas:
            self._write(self._place((area.x + area.width / 2, area.y)) - (0, 4), area.label, "md")
        base = height - margin
        self._write((margin, base), f"Tick {frame.tick:,}    {frame.agents:,} agents", "ls")
        self._write((width - margin, base), drawn.caption, "rs")
        return image.reduce(OVERSAMPLE)

    def _trim(self, extent: Any) -> None:
        """Cover whatever has spilled over the map's edges."""
        (left, top), (right, bottom) = self.corner, self._place(extent)
        far = max(self.size) * OVERSAMPLE
        boxes = (0, 0, far, top), (0, 0, left, far), (right, 0, far, far), (0, bottom, far, far)
        for box in boxes:
            self.pen.rectangle(box, self.theme.paper)

    def _place(self, points: Any) -> Any:
        return self.corner + self.scale * np.asarray(points)

    def _write(self, at: Any, text: str, anchor: str) -> None:
        if text:
            halo: dict[str, Any] = {"stroke_width": 2, "stroke_fill": self.theme.paper}
            self.pen.text(tuple(at), printable(text), self.theme.text, self.font, anchor, **halo)

    def _area(self, area: Area) -> None:
        corners = [(area.x, area.y), (area.x + area.width, area.y + area.height)]
        left, top, right, bottom = box = self._place(corners).ravel().tolist()
        colour = area.colour or self.theme.ground
        if area.shape == "house":
            eaves, middle = top + 0.42 * (bottom - top), (left + right) / 2
            walls = [(right, eaves), (right, bottom), (left, bottom), (left, eaves)]
            self.pen.polygon([(middle, top), *walls], colour)
        else:
            (self.pen.ellipse if area.shape == "round" else self.pen.rectangle)(box, colour)

    def _layers(self, image: Image.Image, drawn: Map) -> None:
        size = max(round(drawn.width * self.scale), 1), max(round(drawn.height * self.scale), 1)
        left, top = self.corner.round().astype(int).tolist()
        for layer in drawn.layers:
            if layer.shown:
                sheet = Image.frombytes("P", (layer.width, layer.height), layer.cells)
                sheet.putpalette(layer.palette, "RGBA")
                sheet = sheet.convert("RGBA").resize(size, Image.Resampling.NEAREST)
                image.paste(sheet, (left, top), sheet)

    def _dots(self, frame: Frame, dots: Dots, extent: Any) -> None:
        centres = self._place(np.frombuffer(dots.xy, "<u2").reshape(-1, 2) * extent / SPAN)
        if self.shade in dots.shades:
            colours = [SHADE_COLOURS[place] for place in dots.shades[self.shade]]
        else:
            colours = [frame.lineages[n].colour for n in dots.lineages]
        radius = max(dots.radius * self.scale, OVERSAMPLE)
        outline = self.theme.outline if radius > 2.5 * OVERSAMPLE else None
        if dots.headings is None or outline is None:
            for centre, colour in zip(centres.tolist(), colours, strict=True):
                self.pen.circle(centre, radius, colour, outline)
        else:
            turns = np.exp(2j * np.pi / 256 * np.frombuffer(dots.headings, np.uint8))
            tips = np.outer(turns, radius * (DART[:, 0] + 1j * DART[:, 1]))
            darts = centres[:, np.newaxis] + np.stack([tips.real, tips.imag], axis=2)
            for dart, colour in zip(darts, colours, strict=True):
                self.pen.polygon(dart.ravel().tolist(), colour, outline)
        if len(dots.labels) <= 12:  # more would cover one another
            for centre, label in zip(centres, dots.labels, strict=False):
                self._write(centre + np.array([0, radius + 4]), label, "ma")

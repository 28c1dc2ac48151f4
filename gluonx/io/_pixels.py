"""Two of OpenCV's operations on bytes ``(height, width, channels)`` that only ``ImageRecordIter`` needs."""

from __future__ import annotations

import numpy as np

from ..ops import CUBIC, LANCZOS, NEAREST, saturated, tap_weights

# OpenCV works out positions in 1024ths of a pixel, and interpolates in 32nds.
_FINE, _COARSE = 1024, 32


def warped(image: np.ndarray, matrix: np.ndarray, height: int, width: int, interp: int, fill: int) -> np.ndarray:
    """The image with each ``(x, y)`` moved to ``matrix @ (x, y, 1)``, and ``fill`` around it."""
    back = np.linalg.inv(np.vstack([matrix.astype(np.float32), (0, 0, 1)]))
    steps = 1 if interp == NEAREST else _COARSE
    reach = {CUBIC: 2, LANCZOS: 4}.get(interp, 1)
    offsets = np.arange(1) if interp == NEAREST else np.arange(1 - reach, reach + 1)
    weights = tap_weights(abs(offsets[:, None] - np.arange(steps) / steps), interp).astype(np.float32)
    taps = []
    for (across, down, shift), size in zip(back[:2], image.shape[1::-1], strict=True):
        fine = np.rint(across * _FINE * np.arange(width)) + np.rint((down * np.arange(height) + shift) * _FINE)[:, None]
        whole, part = np.divmod((fine.astype(np.intp) + _FINE // steps // 2) // (_FINE // steps), steps)
        # Whatever lies outside the image is read from a border of one pixel.
        positions = [(whole + offset).clip(-1, size) + 1 for offset in offsets]
        taps.append(list(zip(positions, weights[:, part], strict=True)))
    planes = np.pad(image.transpose(2, 0, 1), [(0, 0), (1, 1), (1, 1)], constant_values=fill)
    flat = planes.reshape(len(planes), -1)
    total = np.full((len(planes), height, width), 0.5, np.float32)
    for columns, column_weights in taps[0]:
        for rows, row_weights in taps[1]:
            total += flat.take(rows * planes.shape[2] + columns, axis=1) * (row_weights * column_weights)
    return saturated(total, np.uint8).transpose(1, 2, 0)


def shifted_hls(image: np.ndarray, hue: float, lightness: float, saturation: float) -> np.ndarray:
    """Add to the hue, which runs from 0 to 180, and the others, which run to 255. Each stops at its ends."""
    if image.shape[-1] == 1:
        return saturated(image + np.float32(lightness), np.uint8)
    red, green, blue = image.transpose(2, 0, 1).astype(np.float32, order="C") / 255
    top, bottom = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    chroma, light = top - bottom, (top + bottom) / 2
    arc = np.where(top == red, green - blue, np.where(top == green, blue - red + 2 * chroma, red - green + 4 * chroma))
    twelfths = (np.rint(30 * arc / np.maximum(chroma, 1e-6) % 180) + hue).clip(0, 180) / 15
    purity = (np.rint(255 * chroma / np.maximum(1 - abs(2 * light - 1), 1e-6)) + saturation).clip(0, 255) / 255
    light = (np.rint(255 * light) + lightness).clip(0, 255) / 255
    swing = purity * np.minimum(light, 1 - light)
    phases = [(twelfths + start) % 12 for start in (0, 8, 4)]
    planes = [light - swing * np.minimum(phase - 3, 9 - phase).clip(-1, 1) for phase in phases]
    return saturated(255 * np.stack(planes, axis=-1), np.uint8, rounded=True)

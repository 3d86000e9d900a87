"""Directions and the angle between them, for use inside kernels."""

import math

from ...core.jit import kernel

Vector = tuple[float, float, float]


@kernel
def unit(x: float, y: float, z: float) -> Vector:
    """Normalise a vector of any magnitude. One that is zero or not finite gives NaN."""
    largest = max(abs(x), abs(y), abs(z))
    x, y, z = x / largest, y / largest, z / largest
    length = math.sqrt(x * x + y * y + z * z)
    return x / length, y / length, z / length


@kernel
def angle_between(a: Vector, b: Vector) -> float:
    """Return the angle in degrees, accurately near 0° and 180° too, where arccos is not."""
    x, y, z = a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
    dot = a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
    return math.degrees(math.atan2(math.sqrt(x * x + y * y + z * z), dot))

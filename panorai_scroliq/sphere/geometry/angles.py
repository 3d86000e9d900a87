"""Directions and the angle between them, for use inside kernels."""

import math

from ...core.jit import kernel, pixel_step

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


@pixel_step
def degrees_of(y: float, x: float) -> float:
    """Return atan2(y, x) in degrees for y ≥ 0, in a form that lets its caller's loop vectorise.

    The angle is folded to within 22.5° of 0 or 45°, where twenty terms of the series are exact.
    """
    small, large = (y, abs(x)) if y < abs(x) else (abs(x), y)
    far = small > 0.41421356 * large
    t = (small - large if far else small) / (small + large if far else large)
    t2 = t * t
    t4, even, odd = t2 * t2, 0.0, 0.0
    for k in range(9, -1, -1):
        even, odd = even * t4 + 1 / (4 * k + 1), odd * t4 + 1 / (4 * k + 3)
    angle = t * (even - t2 * odd) * (180 / math.pi) + (45.0 if far else 0.0)
    angle = angle if y < abs(x) else 90 - angle
    return 180 - angle if x < 0 else angle

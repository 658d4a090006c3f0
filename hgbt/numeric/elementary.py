"""`exp` and `log` in plain arithmetic, good to a few units in the last place; and log Γ.

The C library's are calls, which keep a loop from being vectorised.
"""

from hgbt.jit.compiler import inline
from hgbt.jit.intrinsics import multiply_add
from hgbt.jit.vectors import as_bits, as_float, maximum, minimum
from hgbt.numeric.sums import ROUNDER, from_fixed

LOG_2_HIGH, LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has 32 bits
LOG_2 = LOG_2_HIGH + LOG_2_LOW
SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
EXP_LIMIT = 700.0
HALF_LOG_2_PI = 0.9189385332046727


@inline
def exp(x: float) -> float:
    """Return e**x, with x held within 700 of zero so that the result is finite and positive."""
    x = maximum(-EXP_LIMIT, minimum(EXP_LIMIT, x))
    shifted = multiply_add(x, 1 / LOG_2, ROUNDER + 1023)
    power = shifted - (ROUNDER + 1023)
    r = multiply_add(power, -LOG_2_LOW, multiply_add(power, -LOG_2_HIGH, x))
    # Taylor's series to r**12, with the even and odd terms apart so that they overlap in time.
    square = r * r
    even = multiply_add(square, multiply_add(square, 1 / 479001600, 1 / 3628800), 1 / 40320)
    even = multiply_add(square, multiply_add(square, even, 1 / 720), 1 / 24)
    even = multiply_add(square, multiply_add(square, even, 1 / 2), 1.0)
    odd = multiply_add(square, multiply_add(square, 1 / 39916800, 1 / 362880), 1 / 5040)
    odd = multiply_add(square, multiply_add(square, odd, 1 / 120), 1 / 6)
    odd = multiply_add(square, odd, 1.0)
    return multiply_add(r, odd, even) * as_float(as_bits(shifted) << 52)


@inline
def log(x: float) -> float:
    """Return the logarithm of a positive, finite, normal number."""
    power = (as_bits(x) - SQRT_HALF_BITS) >> 52
    mantissa = as_float(as_bits(x) - (power << 52))
    # log(m) = 2 artanh(s), and |s| < 0.172.
    s = (mantissa - 1.0) / (mantissa + 1.0)
    square = s * s
    series = multiply_add(square, multiply_add(square, 1 / 17, 1 / 15), 1 / 13)
    series = multiply_add(square, multiply_add(square, series, 1 / 11), 1 / 9)
    series = multiply_add(square, multiply_add(square, series, 1 / 7), 1 / 5)
    series = multiply_add(square, multiply_add(square, series, 1 / 3), 1.0)
    return multiply_add(from_fixed(power), LOG_2, 2.0 * s * series)


@inline
def softplus(x: float) -> float:
    """Return log(1 + e**x), without overflow."""
    return log(1 + exp(-abs(x))) + maximum(x, 0.0)


@inline
def log_gamma(x: float) -> float:
    """Stirling's series at x + 8, brought back by the recurrence. x is from 1e-30 to 1e30."""
    z, square = x + 8, 1 / ((x + 8) * (x + 8))
    series = (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680))) / z
    product = x * (x + 1) * (x + 2) * (x + 3) * (x + 4) * (x + 5) * (x + 6) * (x + 7)
    return (z - 0.5) * log(z) - z + HALF_LOG_2_PI + series - log(product)


@inline
def digamma(x: float) -> float:
    """Return the derivative of `log_gamma`."""
    z, square = x + 8, 1 / ((x + 8) * (x + 8))
    series = square * (1 / 12 - square * (1 / 120 - square * (1 / 252 - square / 240)))
    base = x * (x + 7)  # each fraction below is the sum of two reciprocals, such as of x and x + 7
    steps = (2 * x + 7) * (1 / base + 1 / (base + 6) + 1 / (base + 10) + 1 / (base + 12))
    return log(z) - 0.5 / z - series - steps

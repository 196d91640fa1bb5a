"""exp, log1p and tanh on lanes, to within a few units in the last place. The C library's take one number at a time."""

import math
from typing import Any

import numpy as np
from numba.extending import overload, register_jitable

from pipeline.compiled.cache import INLINED
from pipeline.compiled.lanes import FLOATS, INTEGERS, Lanes, call, lanes, multiply_add, operation
from pipeline.compiled.layout import LANES

MANTISSA_BITS, EXPONENT_BIAS = 52, 1023
WHOLE = 2.0**MANTISSA_BITS + EXPONENT_BIAS  # added to a number, it leaves that rounded, and biased, in its last bits
BITS_OF_2_TO_52 = (EXPONENT_BIAS + MANTISSA_BITS) << MANTISSA_BITS
LOG_2, LOG_2_REST = math.log(2), 2.3190468138462996e-17  # the second is what a float's 53 bits leave out
LOG_2_FIRST = round(LOG_2 * 2**32) / 2**32  # its multiples are exact
LOG_2_SECOND = LOG_2 - LOG_2_FIRST + LOG_2_REST
LEAST_EXPONENT, LARGEST_EXPONENT = -708.0, 709.0  # beyond these, exp is taken to be 0 and infinite


def _series(coefficients: list[float]) -> Any:
    """A power series as a function of lanes. Estrin's scheme pairs the terms, so that few wait for others."""

    def build(builder: Any, x: Any) -> Any:
        terms = [FLOATS([coefficient] * LANES) for coefficient in coefficients]
        while len(terms) > 1:
            pairs = [call("fmuladd")(builder, odd, x, even) for even, odd in zip(terms[::2], terms[1::2], strict=False)]
            terms, x = pairs + terms[2 * len(pairs) :], builder.fmul(x, x)
        return terms[0]

    return operation(1, build)


_exp_less_one_over_x = _series([1 / math.factorial(power + 1) for power in range(13)])  # for |x| up to log(2) / 2
_twice_atanh_over_root = _series([2 / (2 * power + 1) for power in range(10)])  # of x = s^2, for |s| up to 0.172


def _shift(builder: Any, x: Any, direction: Any, others: int = 0) -> Any:
    bits = direction(builder.bitcast(x, INTEGERS), INTEGERS([MANTISSA_BITS] * LANES))
    return builder.bitcast(builder.or_(bits, INTEGERS([others] * LANES)), FLOATS)


# A number's last bits as the exponent of a power of two; and its exponent as the last bits of 2^52.
_shifted_up = operation(1, lambda builder, x: _shift(builder, x, builder.shl))
_exponent = operation(1, lambda builder, x: _shift(builder, x, builder.lshr, BITS_OF_2_TO_52))


@register_jitable(**INLINED)
def _exp_in_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    """A power of two and a rest, with exp(x) = power (1 + rest)."""
    biased = multiply_add(x, 1 / LOG_2, WHOLE + 2.0**51)
    doublings = biased - (WHOLE + 2.0**51)
    left = multiply_add(doublings, -LOG_2_SECOND, multiply_add(doublings, -LOG_2_FIRST, x))
    return _shifted_up(biased), left * _exp_less_one_over_x(left)


def _exp(x: Lanes) -> Lanes:
    power, rest = _exp_in_parts(x)
    return np.where(x < LEAST_EXPONENT, 0.0, np.where(x > LARGEST_EXPONENT, np.inf, multiply_add(power, rest, power)))


def _tanh(x: Lanes) -> Lanes:
    power, rest = _exp_in_parts(np.maximum(-2 * np.abs(x), LEAST_EXPONENT))
    less_one = multiply_add(power, rest, power - 1)
    return np.copysign(less_one / (2 + less_one), x)


def _log1p(x: Lanes) -> Lanes:
    """For 1 + x from 1e-300 to 1e300. With a power of two near 1 + x, it is log(power) + 2 atanh(s)."""
    biased = _exponent(multiply_add(x, math.sqrt(2), math.sqrt(2)))
    power = _shifted_up(biased)
    s = (x + (1 - power)) / (x + (1 + power))
    return multiply_add(biased - WHOLE, LOG_2, s * _twice_atanh_over_root(s * s))


def _use(implementation: Any, function: Any) -> None:
    overload(function, jit_options=INLINED, strict=False)(lambda x: implementation if x == lanes else None)


_use(_exp, np.exp)
_use(_tanh, np.tanh)
_use(_log1p, np.log1p)

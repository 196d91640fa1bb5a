"""A rate as users write it: a number, or a multiple of one over the largest curvature, such as 1.9/L."""

from typing import Any

from pipeline.support.kinds import POSITIVE, Number

PER_CURVATURE = "/L"


class Rate(Number):
    def __call__(self, value: Any) -> Any:
        multiple = multiple_of(value)
        return super().__call__(value) if multiple is None else f"{multiple!r}".removesuffix(".0") + PER_CURVATURE


def multiple_of(rate: Any) -> float | None:
    """1.9 for 1.9/L, and nothing for a rate that is written otherwise."""
    text = rate.replace(" ", "") if isinstance(rate, str) else ""
    return POSITIVE(text.removesuffix(PER_CURVATURE)) if text.endswith(PER_CURVATURE) else None


RATE = Rate("a number above 0, a multiple such as 1.9/L", 0, open_below=True)

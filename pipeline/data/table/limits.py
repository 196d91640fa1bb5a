"""How large a file may be. The limits on what is fitted are in `dataset`."""

from pipeline.support.errors import GdsweepError

LIMITS = {
    "bytes": 4_000_000_000,  # unpacked
    "bytes in one line": 16_000_000,
    "bytes of workbook": 500_000_000,  # unpacked
    "rows": 50_000_000,
    "cells of text": 30_000_000,  # many times as dear as numbers
    "characters of text": 1_000_000_000,
}


def check_limit(count: int, unit: str) -> None:
    if count > LIMITS[unit]:
        raise GdsweepError(f"it holds more than {LIMITS[unit]:,} {unit}, which is the limit.")

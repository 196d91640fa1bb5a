"""Names that tell an experiment's runs apart, and fit the list beside MLflow's charts."""

from collections import Counter
from collections.abc import Iterable

import pandas as pd

from pipeline.jobs.keys import JOB_GROUPS
from pipeline.report.settings import labels, rounded
from pipeline.support.words import short_names
from pipeline.tracking.keys import MAX_NAME, clipped

LETTERS_IN_THE_LIST = 23
# The letters left to a key and to an option, tried in turn: momentum momentum=0.9 ends as mom m=0.9.
_CUTS = ((8, MAX_NAME), (3, MAX_NAME), (1, MAX_NAME), (1, 8), (1, 3))
ID_DIGITS = 6  # added to names that are alike


def run_names(runs: pd.DataFrame, keys: list[str], cut_to_fit: bool = True) -> list[str]:
    """The values of these keys. Each name is cut only as far as it takes."""
    settings, words = runs[keys].apply(rounded), short_names(keys)
    names = labels(settings, keys)
    for of_a_key, of_an_option in _CUTS if cut_to_fit else ():
        if not (too_long := names.str.len() > LETTERS_IN_THE_LIST).any():
            break
        options = {key: settings[key].map(_cut(settings[key], of_an_option)) for key in keys if key in JOB_GROUPS}
        cut = _cut((word for key, word in words.items() if key not in JOB_GROUPS), of_a_key)
        shorter = labels(settings.assign(**options), keys, {key: cut.get(word, word) for key, word in words.items()})
        names = names.mask(too_long, shorter)
    if len(runs) > 1:
        names = names.where(names != "", runs["optimizer"])
    names = names.map(lambda name: clipped(name, MAX_NAME - len(" ") - ID_DIGITS))
    return list(names.mask(names.duplicated(keep=False), names + " " + runs["run_id"].str[:ID_DIGITS]))


def _cut(words: Iterable[str], letters: int) -> dict[str, str]:
    """A word stays whole where that would save just one letter, or make it like another."""
    cut = {word: word[:letters].rstrip("._") if len(word) > letters + 1 else word for word in set(words)}
    counts = Counter(cut.values())
    return {word: short if counts[short] == 1 else word for word, short in cut.items()}

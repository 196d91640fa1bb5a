"""Subtotals amid a table are left out, and categories with such names are not."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.data.files import Files
from pipeline.data.sources import Table
from pipeline.support.errors import GdsweepError

SIZES = (4, 1, 30, 3)
ARITHMETIC = {"total": np.sum, "average": np.mean, "max": np.max}


def load(lines, **keys):
    Path("t.csv").write_text("\n".join(["region,kind,staff,sales", *lines]))
    return Table(path="t.csv", **keys).load(Files())


def summary(label, rows):
    statistic = next((one for word, one in ARITHMETIC.items() if word in label.lower()), np.sum)
    return f"{label}{',' * (',' not in label)},{statistic(rows[:, 0])},{statistic(rows[:, 1])}"


def regions(*labels, sizes=SIZES, above=False, kinds="uv", seed=0):
    """Its lines with a summary of each region under each label, its lines without, and its numbers."""
    rng, lines, plain, numbers = np.random.default_rng(seed), [], [], []
    for region, size in zip("NSEWXYZ", sizes, strict=False):
        numbers.append(rows := rng.integers(10, 999, (size, 2)))
        shops = [f"{region},{rng.choice(list(kinds))},{staff},{sales}" for staff, sales in rows]
        summaries = [summary(label.format(region), rows) for label in labels]
        lines += summaries + shops if above else shops + summaries
        plain += shops
    return lines, plain, np.concatenate(numbers)


@pytest.mark.parametrize("label", ["Subtotal", "Total", "{} Total", "Total {}:", "Zwischensumme", "{} Average", ",Sum"])
@pytest.mark.parametrize("above", [False, True])
@pytest.mark.parametrize("grand", [False, True])
def test_a_table_with_subtotals_is_the_table_without(label, above, grand):
    lines, plain, numbers = regions(label, above=above)
    data = load(lines + [summary("Grand Total", numbers)] * grand)
    assert data.digest == load(plain).digest and "summary rows (" in data.summary
    assert len(load(lines, skip_footer=0).y) == len(lines)


@given(st.lists(st.integers(2, 9), min_size=3, max_size=7), st.integers(0, 99), st.booleans())
def test_groups_of_any_sizes(sizes, seed, above):
    lines, plain, _ = regions("Total", sizes=sizes, above=above, seed=seed)
    assert load(lines).digest == load(plain).digest


def test_several_statistics_of_each_group():
    lines, plain, _ = regions("Total", "Average", "Max")
    lines = [line.replace("N,", "North,") for line in lines]  # beside these labels, N would be a count
    assert load(lines).y.tolist() == load(plain).y.tolist()


def test_subtotals_of_subtotals():
    years = [regions(",{} Total", seed=year) for year in range(3)]
    lines = [line for year, (own, _, rows) in enumerate(years) for line in [*own, summary(f"{year} Total", rows)]]
    lines.append(summary("Grand Total", np.concatenate([rows for _, _, rows in years])))
    assert load(lines).digest == load([line for _, plain, _ in years for line in plain]).digest


def test_subtotals_beside_categories_with_such_names():
    lines, plain, _ = regions("Subtotal", kinds=["All", "Average", "Good"])
    assert load(lines).digest == load(plain).digest


def test_one_subtotal_and_a_footer():
    lines, plain, _ = regions("Subtotal", sizes=(2, 40))
    assert load(lines[:-1]).digest == load([*lines, "a,b,1,2"], skip_footer=1).digest == load(plain).digest


def test_a_subtotal_that_does_not_add_up_is_asked_about():
    lines, _, _ = regions("Subtotal", sizes=(4, 4, 4, 4))
    lines[9] = "Subtotal,,5,6"
    with pytest.raises(GdsweepError, match=r"row 11 is labelled like the .*subtotals.*set data.skip_footer=0"):
        load(lines)


@pytest.mark.parametrize("labels", [[], ["Subtotal"]])
def test_rows_below_the_grand_total_are_asked_about(labels):
    lines, plain, numbers = regions(*labels)
    lines += [summary("Total", numbers), *["next year,u,1,2"] * 25]
    with pytest.raises(GdsweepError, match=r"sums up the rows above it.*ends above it, set data.skip_footer=26"):
        load(lines)
    assert load(lines, skip_footer=26).digest == load(plain).digest


@settings(max_examples=100)
@given(st.sampled_from(["Total", "Subtotal", "All", "Average", "Max"]), st.integers(2, 20), st.integers(0, 999))
def test_a_category_with_such_a_name_is_data(name, rarity, seed):
    rng = np.random.default_rng(seed)
    kinds = np.where(rng.integers(rarity, size=150), "other", name)
    lines = [f"r{row % 3},{kind},{rng.integers(4)},{rng.integers(1, 6)}" for row, kind in enumerate(kinds)]
    assert len(load(lines).y) == 150

"""Formatting of numbers and names."""

import numpy as np

from finpath.config.algorithm import ALGORITHMS_BY_PREFERENCE
from finpath.report.formatting import ALGORITHM_DESCRIPTIONS, format_area, format_percent, format_percent_interval


def test_interior_fraction_is_never_rounded_to_0_or_100_percent():
    percentages = [format_percent(fraction) for fraction in (0, 0.002, 0.005, 0.126, 0.995, 0.998, 1, np.nan)]
    assert percentages == ["0%", "<1%", "<1%", "13%", ">99%", ">99%", "100%", "–"]


def test_interval_is_rounded_outwards():
    assert format_percent_interval(0.126, 0.134) == "12–14%"
    assert format_percent_interval(0.29, 0.57) == "29–57%"


def test_area_has_two_significant_digits_or_all_integer_digits():
    areas = [format_area(area_km2) for area_km2 in (0.0064, 9.97, 99.7, 1234.5)]
    assert areas == ["0.0064 km²", "10 km²", "100 km²", "1,234 km²"]


def test_report_and_population_maps_prefer_algorithms_in_the_same_order():
    assert tuple(ALGORITHM_DESCRIPTIONS) == (*ALGORITHMS_BY_PREFERENCE, "coa")

import math

import pytest

from tegva.statistics.bootstrap import Estimate
from tegva.statistics.formatting import fixed, json_measure, percent, with_interval


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.001, "0.0010"),
        (-0.004, "-0.0040"),
        (2.5e-7, "0.00000025"),
        (0.25, "0.25"),
        (28.671, "28.67"),
        (1e-15, "0.00"),
    ],
)
def test_a_small_number_keeps_two_significant_digits(value, text):
    assert fixed(value) == text


def test_a_value_and_its_interval_have_the_same_decimals():
    assert json_measure(0.001, 0.0008, 0.0012, "+.2f").text == "+0.0010 [+0.0008, +0.0012]"
    assert json_measure(0.001, -0.4, 0.4, ".2f").text == "0.00 [-0.40, 0.40]"
    assert with_interval(Estimate(4e-5, 3e-5, 5e-5, 0.01), is_share=False) == "0.000040 [0.000030, 0.000050]"
    assert with_interval(Estimate(4e-5, math.nan, math.nan, math.nan), is_share=False) == "0.000040 [n/a]"
    assert percent(0.0004) == "0.040 %"

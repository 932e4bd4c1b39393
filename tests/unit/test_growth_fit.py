"""The fit of growth, its words and its plot."""

from xml.etree import ElementTree

import pytest

from torchrl_bench.phrases import curves
from torchrl_bench.stats.growth import fit


@pytest.mark.parametrize("power", [0.5, 1, 2, 3])
def test_overhead_does_not_hide_the_power(power):
    found = fit({size: 50 + size**power for size in (8, 64, 512, 4096)})
    assert found.power == power
    assert found.at(10_000) == pytest.approx(50 + 10_000**power)


def test_noise_is_no_growth_and_two_points_are_a_line_unless_they_are_steeper():
    assert fit({10: 1.0, 100: 1.2, 1000: 1.1}).power == fit({10: 0, 100: 0}).power == 0
    assert fit({10: 110, 100: 200}).at(1000) == pytest.approx(1100)
    assert fit({10: 100, 100: 10_000}).power == 2
    assert fit({10: 0, 100: 0, 1000: 5}).at(2000) > 5


def test_a_plot_has_a_dot_for_each_figure_and_keeps_names_as_text():
    drawn = curves.plot({"<b>": {1: 0, 8: 1e-3}, "head": {1: 1e-3, 8: 2}}, "a&b", "seconds", "<")
    tree = ElementTree.fromstring(drawn)
    assert [dot[0].text for dot in tree.findall("{*}circle")] == [
        "<b>: 1 ms at 8",
        "head: 1 ms at 1",
        "head: 2 s at 8",
    ]
    assert curves.growth(2.1, "length") == "grows with the square of length"

import io

import matplotlib
import pytest
from matplotlib import pyplot

import tensorglass as tg
from tensorglass.runtime.profiling import Profile, Row

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def profile_of(*calls):
    rows = (
        Row(name, "builtin" if name.startswith("vm.") else "kernel", "cpu:0", us, 0, 0, "", ())
        for name, us in calls
    )
    return Profile("main", tuple(rows), {"threads": 2})


def bars_of(figure):
    [ax] = figure.axes
    names = [label.get_text() for label in ax.get_yticklabels()]
    return list(zip(names, [bar.get_width() for bar in ax.patches], strict=True))


def test_bars_are_sorted_and_carry_counts_and_shares():
    figure = profile_of(("a", 1000), ("b", 3000), ("vm.move", 500), ("b", 500)).plot()
    assert bars_of(figure) == [("b", 3.5), ("a", 1.0), ("VM builtins", 0.5)]
    assert figure.axes[0].texts[0].get_text().split() == ["3.50", "ms", "70.0%", "2", "calls"]


def test_kernels_beyond_the_top_share_a_bar():
    profile = profile_of(*((f"k{i}", i) for i in range(1, 6)))
    assert bars_of(profile.plot(top=2)) == [("k5", 5), ("k4", 4), ("3 other kernels", 6)]
    assert len(bars_of(profile.plot(top=None))) == 5
    with pytest.raises(tg.Error, match="positive integer"):
        profile.plot(top=0)


def test_long_names_and_dollar_signs_are_drawn_as_text_within_the_figure():
    figure = profile_of((r"a$\nonsense{$b", 2), ("fused_" + "add_" * 50 + "17", 1)).plot()
    figure.savefig(io.BytesIO())
    names = [name for name, _ in bars_of(figure)]
    assert names[0] == r"a$\nonsense{$b"
    assert names[1].startswith("fused_add") and names[1].endswith("add_17")
    [ax] = figure.axes
    for text in [*ax.get_yticklabels(), *ax.texts]:
        extent = text.get_window_extent()
        assert 0 <= extent.x0 < extent.x1 <= figure.bbox.width


def test_it_draws_on_given_axes_even_with_no_calls():
    figure, ax = pyplot.subplots()
    assert profile_of().plot(ax=ax) is figure
    assert ax.get_title("left").endswith("on 2 threads")

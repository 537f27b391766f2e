import io

import numpy as np
import pytest
from matplotlib.figure import Figure

from cautious import Graph, TextClassifier, plots
from cautious.evaluation import evaluate


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_error_against_coverage_keeps_ties_together(ax):
    plots.error_coverage([0.5, 0.9, 0.5, 0.7], [True, True, False, False], max_error=0.1, ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[0.25, 0], [0.5, 0.5], [1, 0.5]])


def test_calibration_and_the_learning_curve_plot_group_means(ax):
    x, right = np.repeat([0.6, 0.9], 100), np.r_[np.arange(100) < 40, np.arange(100) < 95]
    for plot in (plots.calibration, plots.learning_curve):
        np.testing.assert_allclose(
            plot(x, right, ax=ax).lines[-1].get_xydata(), [[0.6, 0.4], [0.9, 0.95]]
        )


def test_confusion_has_a_row_for_each_label_and_shows_names_as_text(ax):
    y = ["$\\bad{$", "$\\bad{$", "a\x1b", ["a\x1b", "$\\bad{$"], None]
    plots.confusion(y, ["a\x1b", None, "a\x1b", "a\x1b", "a\x1b"], ax=ax)
    assert ax.images[0].get_array().tolist() == [[0, 0.5], [0, 1]]
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["$\\bad{$", "a\\x1b"]
    ax.figure.savefig(io.BytesIO())  # which would fail on it as mathematics


def test_only_the_largest_classes_are_shown(ax):
    y = [*range(100), *range(75, 100)]
    assert "25 largest of 100" in plots.confusion(y, y, ax=ax).get_title()
    assert ax.get_yticklabels()[0].get_text() == "75"


def test_links_between_classes_follow_direction_and_weight(ax):
    graph = Graph([(0, 1), (0, 2), (2, 1), (3, 0)], weights=[1, 3, 1, 1])
    plots.class_links(graph, ["a", "a", "b", None], ax=ax)
    assert ax.images[0].get_array().tolist() == [[0.25, 0.75], [1, 0]]


@pytest.mark.parametrize(
    ("confidence", "right", "message"),
    [
        ([], [], "one or more"),
        ([0.5], [2], "True or False"),
        ([2], [1], "probability"),
        ([0.5], [1, 0], "lengths differ"),
    ],
)
def test_bad_input(ax, confidence, right, message):
    with pytest.raises(ValueError, match=message):
        plots.calibration(confidence, right, ax=ax)


def test_ranking_is_the_share_found_against_the_share_of_others_reviewed():
    ax = plots.ranking(
        [4, 3, 2, 2, 1], [True, False, True, False, False], ax=Figure().add_subplot()
    )
    points = [[0, 0], [0, 1 / 2], [1 / 3, 1 / 2], [2 / 3, 1], [1, 1]]
    np.testing.assert_allclose(ax.lines[0].get_xydata(), points)
    with pytest.raises(ValueError, match="some of both"):
        plots.ranking([1, 2], [True, True], ax=ax)


def test_by_period_has_each_interval_and_marks_the_periods_over_the_target(ax):
    texts = ["red light", "green man"] * 300
    y = ["$\\stop{$", "go"] * 250 + ["go", "$\\stop{$"] * 50
    model = TextClassifier(max_error=0.1)
    backtest = evaluate(model, texts, y, time=range(600), periods=[400, 500])
    plots.by_period(backtest, ax=ax)
    errors, target, over = ax.lines
    assert errors.get_ydata().tolist() == [0, 1] and target.get_ydata() == [0.1, 0.1]
    assert over.get_xydata().tolist() == [[1, 1]]
    intervals = [tuple(segment[:, 1]) for segment in ax.collections[0].get_segments()]
    assert intervals == [period.error_interval for period in backtest.periods]
    plots.by_period(backtest, "missed", ax=ax).figure.savefig(io.BytesIO())
    assert ax.get_title() == "Missed, by period: $\\stop{$"
    with pytest.raises(ValueError, match="figure must be one of"):
        plots.by_period(backtest, "recall")

"""The two bounds on disagreement, against enumeration and simulation."""

from itertools import combinations

import numpy as np
import pytest

from cautious.selective._disagreement import PoolBound, StreamBound


@pytest.mark.parametrize("n_allowed", [2, 4, 6])
def test_a_pools_test_is_exact_though_it_is_repeated_after_every_row(n_allowed):
    """Every row differs, and they leave from the last. Each possible sample is tried."""
    n_rows, n_sampled, level = 16, 7, 0.1

    def failure_rate(most_seen):
        failures = []
        for sample in combinations(range(n_rows), n_sampled):
            n_left = n_rows
            while sum(row < n_left for row in sample) > most_seen and n_left:
                n_left -= 1
            failures.append(sum(row not in sample for row in range(n_left)) > n_allowed)
        return np.mean(failures)

    bound = PoolBound(n_rows, n_sampled, level)
    most_seen = bound.most_seen(n_allowed)
    assert failure_rate(most_seen) <= level < failure_rate(most_seen + 1)
    assert bound.most_differing(most_seen + 1) > n_allowed
    assert most_seen < 0 or bound.most_differing(most_seen) <= n_allowed


def test_a_sample_is_as_small_as_its_test_allows():
    bound = PoolBound.cheapest(4000, 200, 0.1)
    assert 100 < bound.n_sampled < 400
    assert bound._replace(n_sampled=bound.n_sampled - 1).most_seen(200) < bound.most_seen(200)


@pytest.mark.parametrize(("n_rows", "n_allowed"), [(0, 0), (10, 0), (1000, 0), (50, 50)])
def test_no_sample_is_bought_where_it_could_show_nothing(n_rows, n_allowed):
    assert PoolBound.cheapest(n_rows, n_allowed, 0.1).n_sampled == 0


def stream(differs, rng, step=1):
    """Return the worst share of differing labels so far, and the share of the model's answers."""
    bound = StreamBound(0.1, 0.1)
    n_differing, worst = 0, 0.0
    for rows in differs.reshape(-1, step):
        bound.count_rows(step)
        if bound.max_uncertainty < 0:
            continue
        is_audited = rng.random(step) < bound.audit_chance
        bound.charge(np.count_nonzero(rows & is_audited), bound.audit_chance)
        if bound.admits(np.count_nonzero(~is_audited)):
            n_differing += np.count_nonzero(rows & ~is_audited)
        worst = max(worst, n_differing / bound.n_rows)
    return worst, bound.n_answered / len(differs)


@pytest.mark.parametrize("step", [1, 25])
def test_a_streams_bound_holds_at_every_moment_for_a_sure_model_that_turns_wrong(step):
    rng = np.random.default_rng(0)
    rates = np.where(np.arange(1000) < 300, 0.02, 0.7)
    worst = [stream(rng.random(1000) < rates, rng, step)[0] for _ in range(40)]
    assert np.mean(np.array(worst) > 0.1) <= 0.1
    assert np.mean(worst) > 0.04 / step  # so the model does answer


def test_a_model_that_agrees_answers_most_of_a_long_stream():
    assert stream(np.zeros(20_000, bool), np.random.default_rng(0), 10)[1] > 0.85


def test_a_calm_past_pays_for_only_a_short_run_of_differing_labels():
    differs = np.arange(22_000) >= 20_000
    worst, _ = stream(differs, np.random.default_rng(0), 10)
    assert worst * 22_000 < 600  # of the 2,200 that the bound alone would allow

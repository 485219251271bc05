import numpy as np
import pytest

from ebbline_sdk.handset.baselines import baselines, optimum
from ebbline_sdk.handset.episodes import journeys, links_of
from ebbline_sdk.handset.harness import simulate
from ebbline_sdk.handset.optimum import expect, listed, solve, tabulate, zone_chain

# Payment and Mbit left for 600 Mbit in 3, 6 and 10 minutes, from an independent implementation.
EXPECTED = {
    "no-offload": [31.74, 441.30, 63.48, 282.61, 101.81, 90.95],
    "always-offload": [22.70, 372.98, 45.29, 147.05, 59.49, 5.07],
    "on-the-spot": [31.41, 329.44, 62.00, 65.93, 69.66, 0.08],
    "threshold": [34.88, 317.88, 67.92, 48.85, 69.67, 0.06],
    "optimum": [34.88, 317.88, 68.03, 48.77, 61.51, 0.38],
}


def figures(chain, actions):
    means = expect(chain, actions)
    return [
        x for row in (17, 35, 59) for x in (means["payment"][row, 60], means["late_bytes"][row, 60] / 125e3)
    ]


def test_the_zones_have_the_expected_shares(zones):
    model = zones.zones
    assert model.shares(model.cellular) == pytest.approx([0.338003, 0.205684, 0.456313], abs=1e-6)
    assert model.shares(model.wifi) == pytest.approx([0.535567, 0.190076, 0.274358], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "exponent", "contend", "tolerance"),
    [
        ("cellular", 4, False, 0.015),
        ("cellular", 5, False, 0.015),
        ("wifi", 4, False, 0.015),
        ("wifi", 4, True, 0.06),
    ],
)
def test_coverage_agrees_with_a_draw_of_the_points(zones, name, exponent, contend, tolerance):
    model = zones.zones.model_copy(update={"path_loss_exponent": exponent})
    network, rng = getattr(model, name), np.random.default_rng(1)
    shape = (4000, 60) if contend else (16_000, 60)
    # The areas of the discs out to each point of a Poisson process are a Poisson process on the line.
    km = np.sqrt(rng.exponential(size=shape).cumsum(axis=1) / (np.pi * network.points_per_km2))
    sending = rng.random(shape) < network.access
    if contend:  # Matérn II: a point sends if none in range drew an earlier turn.
        places, turns = km * np.exp(2j * np.pi * rng.random(shape)), rng.random(shape)
        near = abs(places[:, :, None] - places[:, None]) < network.sensing_range_m / 1000
        sending = ~(near & (turns[:, None] < turns[:, :, None])).any(axis=2)
    power = rng.exponential(size=shape) * km**-exponent
    beyond = (
        2 * np.pi * network.points_per_km2 * network.access * km[:, -1] ** (2 - exponent) / (exponent - 2)
    )
    sir = power[:, 0] / ((power * sending)[:, 1:].sum(axis=1) + beyond)
    for rate_bps in model.rates:
        drawn = (sir[sending[:, 0]] > model.sir_needed(network, rate_bps)).mean()
        assert drawn == pytest.approx(model.coverage(network, rate_bps), abs=tolerance)


def test_the_baselines_and_the_optimum_have_the_expected_figures(zones):
    chain, links = zone_chain(zones), links_of(zones, "train")
    rules = baselines(zones, links)
    for name, expected in EXPECTED.items():
        if name == "optimum":
            actions = solve(chain, discount=0.99, allowed=chain.permitted()).argmin(axis=1)
        else:
            actions = tabulate(chain, rules[name](links))
        assert figures(chain, actions) == pytest.approx(expected, abs=0.006), name
    assert figures(chain, solve(chain).argmin(axis=1))[-2:] == pytest.approx([61.98, 0.27], abs=0.006)


def test_the_simulator_agrees_with_the_exact_expectation(zones):
    one = zones.model_copy(update={"sizes_bytes": [50e6], "deadlines_s": [300.0]})
    chain, links = zone_chain(one), links_of(one, "evaluate")
    run = simulate(one, links, journeys(one, links, 1500, np.random.default_rng(0)), optimum(chain))
    exact = listed(one, chain, expect(chain, solve(chain).argmin(axis=1))["payment"]).item()
    assert run["payment"].mean() == pytest.approx(exact, rel=0.015)

"""The paper's zone model: coverage from stochastic geometry, and a user who moves between zones.

The paper's text has lost its equations, so these are reconstructed from its prose and the standard results
for Poisson networks with Rayleigh fading, nearest-point association and no noise.
"""

import math
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from ebbline.arrays import Floats, Ints
from ebbline.quantities import Rate
from ebbline_sdk.schema import Section

Positive = Annotated[float, Field(gt=0)]


class Network(Section):
    """One network's access points. Those with a sensing range contend for the channel, as Wi-Fi does."""

    points_per_km2: Positive
    bandwidth_mhz: Positive
    sensing_range_m: float = Field(default=0.0, ge=0)

    @property
    def access(self) -> float:
        """The chance that a point is sending: (1 − e^−M)/M, for M points within sensing range."""
        rivals = self.points_per_km2 * math.pi * (self.sensing_range_m / 1000) ** 2
        return -math.expm1(-rivals) / rivals if rivals else 1.0


class Zones(Section):
    """A network has a zone for each of `rates`, fastest first, and an outage. A location is two zones."""

    rates: list[Rate] = Field(min_length=1, max_length=8)
    mobility: float = Field(ge=0, le=1)
    path_loss_exponent: float = Field(gt=2)
    users_per_km2: float = Field(ge=0)
    cellular: Network
    wifi: Network

    @model_validator(mode="after")
    def _falling(self) -> Self:
        if self.rates != sorted(set(self.rates), reverse=True):
            raise ValueError("rates must differ, and be given fastest first")
        return self

    def sir_needed(self, network: Network, rate_bps: float) -> float:
        """τ = 2^(ρ·N / (p·bandwidth)) − 1, for N = 1 + 1.28·λu/λ users on the point."""
        load = 1 + 1.28 * self.users_per_km2 / network.points_per_km2
        return math.exp2(min(rate_bps * load / (network.access * network.bandwidth_mhz * 1e6), 200)) - 1

    def coverage(self, network: Network, rate_bps: float) -> float:
        """C(ρ) = 1 / (1 + p·Z(τ)), with Z(τ) = 2τ/(α − 2) · ₂F₁(1, 1 − 2/α; 2 − 2/α; −τ)."""
        from scipy.special import hyp2f1

        tau, alpha = self.sir_needed(network, rate_bps), self.path_loss_exponent
        interference = 2 * tau / (alpha - 2) * float(hyp2f1(1, 1 - 2 / alpha, 2 - 2 / alpha, -tau))
        return 1 / (1 + network.access * interference)

    def shares(self, network: Network) -> Floats:
        """The chance of being in each of a network's zones, the outage last."""
        return np.diff([0.0, *(self.coverage(network, rate) for rate in self.rates), 1.0])

    def locations(self) -> tuple[Floats, Floats, Floats]:
        """For each location: its cellular rate, its Wi-Fi rate and its probability."""
        rates = np.array([*self.rates, 0.0])
        chances = np.outer(self.shares(self.cellular), self.shares(self.wifi)).ravel()
        return rates.repeat(len(rates)), np.tile(rates, len(rates)), chances

    def transitions(self) -> Floats:
        """[from, to]: each slot the location is drawn afresh with probability `mobility`, or else kept."""
        chances = self.locations()[2]
        return (1 - self.mobility) * np.eye(len(chances)) + self.mobility * chances

    def walk(self, slots: int, rng: np.random.Generator) -> Ints:
        """The location in each of `slots` slots."""
        chances = self.locations()[2]
        drawn = rng.choice(len(chances), slots, p=chances)
        return drawn[np.maximum.accumulate(np.arange(slots) * (rng.random(slots) < self.mobility))]

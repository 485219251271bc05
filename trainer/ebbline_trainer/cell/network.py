"""The dueling Q-network of the default policy.

A byte's reward is −1 if it goes out in a slot that ends over the target, and 0 otherwise, so every Q-value lies
between −1 and 0. The network works on the logit of that cost, where small prices are as sharp as large ones:

    Q(s, a) = −sigmoid(V(s) + A(s, a) − mean over the send actions of A(s, ·))

The actions are to hold, or to send with the cell filled up to one of `HEADROOMS`.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, pad

from ebbline.cell.features import BACKGROUND, CELL, ROW
from ebbline.cell.pricing import HEADROOMS


def widened(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Weights from before there were profiles, with zeros for the features that those give."""
    seen = weights["background.0.weight"].shape[1]
    missing, cell = len(BACKGROUND) - seen, weights["cell.0.weight"]
    return dict(weights) | {
        "background.0.weight": pad(weights["background.0.weight"], (0, missing)),
        "cell.0.weight": torch.cat([pad(cell[:, :seen], (0, missing)), cell[:, seen:]], 1),
        "row_weights": pad(weights["row_weights"], (0, 0, 0, len(ROW) - len(weights["row_weights"]))),
    }


class QNetwork(nn.Module):
    headrooms: Tensor
    gaps: Tensor
    centring: Tensor

    def __init__(self, width: int = 32, dueling: bool = True) -> None:
        super().__init__()
        self.dueling = dueling
        steps = len(HEADROOMS) - 1
        self.background = nn.Sequential(
            nn.Linear(len(BACKGROUND), 2 * width), nn.ReLU(), nn.Linear(2 * width, width), nn.ReLU()
        )
        self.value = nn.Linear(width, 1)
        self.steps = nn.Linear(width, steps)
        self.cell = nn.Sequential(nn.Linear(len(CELL), 2 * width), nn.ReLU(), nn.Linear(2 * width, width))
        self.row_weights = nn.Parameter(torch.empty(len(ROW), width).uniform_(-0.4, 0.4))
        self.hold = nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))
        nn.init.constant_(self.steps.bias, 0.7)
        with torch.no_grad():
            self.steps.weight *= 0.1

        # More headroom is never riskier: the send advantages are running sums of steps down, less their mean.
        running = -torch.ones(steps, steps + 1).triu(1)
        self.register_buffer("centring", running - running.mean(1, keepdim=True), persistent=False)
        self.register_buffer("headrooms", torch.tensor(HEADROOMS), persistent=False)
        self.register_buffer("gaps", self.headrooms.diff(), persistent=False)

    def send_logits(self, cell: Tensor) -> tuple[Tensor, Tensor]:
        """V (cells, 1), and the logits of sending (cells, headrooms)."""
        hidden = self.background(cell[:, : len(BACKGROUND)])
        value, steps = self.value(hidden), self.steps(hidden).abs() + 1e-3
        return value, value + steps @ self.centring

    def hold_logits(self, value: Tensor, cell: Tensor, row: Tensor, index: Tensor | None = None) -> Tensor:
        """The logit of holding (rows, 1). `index` gives each row's cell; without it, each has its own."""
        context = self.cell(cell)
        if index is not None:
            value, context = embedding(index, value), embedding(index, context)  # one Gather each
        advantage: Tensor = self.hold(torch.addmm(context, row, self.row_weights))
        return value + advantage if self.dueling else advantage

    def forward(self, cell: Tensor, row: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of sending (cells, headrooms) and of holding (rows, 1)."""
        value, send = self.send_logits(cell)
        return send, self.hold_logits(value, cell, row, index)

    def send_logit_at(self, send: Tensor, headroom: Tensor) -> Tensor:
        """Each row of `send` at its own headroom, linear between the two nearest actions."""
        passed = ((headroom[:, None] - self.headrooms[:-1]) / self.gaps).clamp(0.0, 1.0)
        return send[:, 0] + (send.diff() * passed).sum(1)

"""The plain PyTorch baseline that speeds are set against: table II in `nn.LSTM`, 20 full passes, batches of 1,024."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from benchmarks.figures import figure, timed

PASSES = 20
BATCH = 1_024
WIDTH = 41  # NSL-KDD's features before any one-hot coding, which is as narrow as the baseline's input gets


def plain_baseline(flows: int = 20 * BATCH) -> float:
    """Flows a second on all cores: the best of three runs."""
    recurrent = nn.LSTM(WIDTH, 64, num_layers=3, dropout=0.2, bidirectional=True, batch_first=True)
    head = nn.Sequential(nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 5), nn.Softmax(1))
    batches = torch.randn(flows, 1, WIDTH).split(BATCH)

    @torch.no_grad()
    def work() -> None:
        for batch in batches:
            torch.stack([head(recurrent(batch)[0][:, -1]) for _ in range(PASSES)]).var(0)

    return flows / min(timed(work) for _ in range(3))


def beside_baseline(name: str, flows: int, seconds: Callable[[], float]) -> None:
    """Both take turns three times and the medians are compared, since a shared machine's speed wanders."""
    baseline, rate = np.median([(plain_baseline(), flows / seconds()) for _ in range(3)], axis=0)
    figure(name, rate, "flows/s", f"{rate / baseline:.1f} times the baseline of {baseline:,.0f}")


def main() -> None:
    figure("plain baseline", plain_baseline(), "flows/s", note=f"{torch.get_num_threads()} threads")

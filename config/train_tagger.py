"""Trains a small b-tagger on toy.parquet, and exports it as tagger.pt2."""

import pyarrow.parquet as pq
import torch
from torch import nn

import beamlet

FEATURES = ["pt", "mass", "ip_sig", "sv_mass"]


class Tagger(nn.Module):
    def __init__(self, sample: torch.Tensor) -> None:
        super().__init__()
        self.mean = nn.Buffer(sample.mean(0))
        self.std = nn.Buffer(sample.std(0))
        self.net = nn.Sequential(
            nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 2)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.softmax(self.net((x - self.mean) / self.std), dim=1)


def main() -> None:
    jets = pq.read_table("toy.parquet")["Jet"].combine_chunks().flatten()
    x = torch.stack([torch.tensor(jets.field(name).to_numpy()) for name in FEATURES], dim=1)
    is_b = torch.tensor(jets.field("is_b").to_pylist()).long()

    torch.manual_seed(0)
    model = Tagger(x)
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for batch in torch.randint(len(x), (1000, 256)):
        loss = nn.functional.nll_loss(model(x[batch]).clamp(min=1e-9).log(), is_b[batch])
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()

    print(f"Trained on {len(x)} jets. Compiling, which takes up to a minute the first time.")
    beamlet.export(model, (x[:8],), "tagger.pt2")


if __name__ == "__main__":
    main()

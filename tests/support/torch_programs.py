"""Profiles varied models into FOLDER/NAME.json, and prints what PyTorch's FLOP counter says."""

import json
import sys
from pathlib import Path

import torch
from torch import nn, profiler
from torch.utils.flop_counter import FlopCounterMode

IMAGES = (4, 8, 20, 20)
MODELS = {
    "convolutions": (
        nn.Sequential(nn.Conv2d(8, 16, 3, padding=1), nn.Conv2d(16, 8, 5, stride=2)),
        IMAGES,
    ),
    "dilated": (nn.Conv2d(8, 16, 3, dilation=2), IMAGES),
    "one-image": (nn.Conv2d(8, 16, 3), (1, 8, 10, 10)),
    "one-dimension": (nn.Conv1d(8, 16, 3, stride=2), (4, 8, 50)),
    "transposed": (nn.ConvTranspose2d(8, 16, 3, stride=2), IMAGES),
    "linear": (nn.Sequential(nn.Linear(20, 64), nn.Linear(64, 8, bias=False)), IMAGES),
}

truth = {}
for name, (model, size) in MODELS.items():
    batch = torch.randn(size, requires_grad=True)
    with FlopCounterMode(display=False) as counter:
        model(batch).sum().backward()
    with profiler.profile(record_shapes=True) as session:
        model(batch).sum().backward()
    session.export_chrome_trace(str(Path(sys.argv[1]) / f"{name}.json"))
    truth[name] = counter.get_total_flops()
print(json.dumps(truth))

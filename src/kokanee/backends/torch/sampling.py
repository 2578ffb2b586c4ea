"""Turn each row's uniform draw into a token, on the device. A draw gives the token that it gives on the CPU."""

import numpy as np
import torch
from torch import Tensor

from kokanee.backends.torch.device import Device


def draw(device: Device, logits: Tensor, asked: np.ndarray) -> Tensor:
    """A token for each row; any token if none is possible. Uncut rows count in token order, the others best first."""
    chances = logits.softmax(1).nan_to_num_(0)
    tokens = torch.empty(len(asked), dtype=torch.int64, device=device.where)
    cut = (asked["top_k"] > 0) | (asked["top_p"] < 1) | (asked["epsilon"] > 0)
    if not cut.all():
        rows = device.send(np.flatnonzero(~cut))
        tokens[rows] = _pick(chances[rows], device.send(asked["draw"][~cut]))[:, 0]
    if cut.any():
        rows = device.send(np.flatnonzero(cut))
        best, order = _cut(device, chances[rows], asked[cut])
        tokens[rows] = order.gather(1, _pick(best, device.send(asked["draw"][cut])))[:, 0]
    return tokens


def _cut(device: Device, chances: Tensor, asked: np.ndarray) -> tuple[Tensor, Tensor]:
    """The chances that top-k, then top-p, then epsilon leave, best first and padded with zeros; and their tokens."""
    size = chances.shape[1]
    counts = np.where(asked["top_k"] > 0, np.minimum(asked["top_k"], size), size)
    best, order = chances.topk(int(counts.max()))
    ranks = torch.arange(best.shape[1], device=device.where)
    best = best.double() * (ranks < device.send(counts)[:, None])
    whole = best.sum(1, keepdim=True)
    top_p = device.send(np.where(asked["top_p"] < 1, asked["top_p"], np.inf))[:, None]
    kept = (best.cumsum(1) - best < top_p * whole) & (best >= device.send(asked["epsilon"])[:, None] * whole)
    return best * (kept | (ranks == 0)), order


def _pick(chances: Tensor, draws: Tensor) -> Tensor:
    """[rows, 1]: the first place where the running sum passes the draw's share of the total."""
    # A parallel sum can creep up at a place that adds nothing, and that place must never win.
    running = chances.cumsum(1, dtype=torch.float64).masked_fill_(chances == 0, 0)
    return (running > draws[:, None] * running.amax(1, keepdim=True)).byte().argmax(1, keepdim=True)

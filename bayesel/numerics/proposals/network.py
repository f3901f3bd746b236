"""An autoregressive density, learnt from draws (after Uria, Murray and Larochelle, 2013).

Each column, given those before it, is a small mixture of Student-t densities whose weights, centres
and scales come from a network of its own. The density is exact and its draws are independent, so it
serves as a proposal however well or badly it was trained.

Arrays here are single precision, with a column for each point and a last row of ones for the biases.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesel.numerics.arrays import Array

UNITS, PARTS, DEGREES = 32, 3, 7
LOG_SCALES = -9.0, 4.0
LARGEST_INPUT = 1e6
BATCH = 256
T_CONSTANT = math.exp(math.lgamma((DEGREES + 1) / 2) - math.lgamma(DEGREES / 2)) / math.sqrt(DEGREES * math.pi)
TINY = 1e-37


class Layers(NamedTuple):
    """The first axis of each runs over the columns' networks."""

    first: np.ndarray
    second: np.ndarray
    bias: np.ndarray
    last: np.ndarray
    direct: np.ndarray  # from the inputs straight to the outputs, for linear dependence


class _Pass:
    """The networks' values at some points."""

    def __init__(self, layers: Layers, inputs: np.ndarray) -> None:
        self._layers, self._inputs = layers, inputs
        self._first = np.maximum(_from_inputs(layers.first, inputs), 0)
        self._second = np.maximum(layers.second @ self._first + layers.bias, 0)
        outputs = layers.last @ self._second + _from_inputs(layers.direct, inputs)
        logits, self.centres, log_scales = np.split(outputs, 3, axis=1)
        self.shares = np.exp(logits - logits.max(axis=1, keepdims=True))
        self.shares /= self.shares.sum(axis=1, keepdims=True)
        self.scales = np.exp(np.clip(log_scales, *LOG_SCALES))
        self._free = (LOG_SCALES[0] < log_scales) & (log_scales < LOG_SCALES[1])

    def log_density(self) -> Array:
        return np.log(self._parts()[0].sum(axis=1) + TINY).sum(axis=0, dtype=float)

    def slopes(self) -> tuple[Layers, np.ndarray]:
        """The gradient of the log density by the layers, summed over points, and by each point."""
        layers, (parts, residuals, nearness) = self._layers, self._parts()
        parts /= parts.sum(axis=1, keepdims=True) + TINY
        pull = parts * nearness * residuals * ((DEGREES + 1) / DEGREES)
        by_centre = pull / self.scales
        by_output = np.concatenate([parts - self.shares, by_centre, (pull * residuals - parts) * self._free], axis=1)
        by_second = (layers.last.mT @ by_output) * (self._second > 0)
        by_first = (layers.second.mT @ by_second) * (self._first > 0)
        earlier = _earlier(len(layers.first))
        by_layers = Layers(
            (by_first @ self._inputs.T) * earlier,
            by_second @ self._first.mT,
            by_second.sum(axis=2, keepdims=True),
            by_output @ self._second.mT,
            (by_output @ self._inputs.T) * earlier,
        )
        by_input = _flat(layers.first).T @ _flat(by_first) + _flat(layers.direct).T @ _flat(by_output)
        return by_layers, by_input[:-1] - by_centre.sum(axis=1)

    def _parts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        residuals = np.clip((self._inputs[:-1, None] - self.centres) / self.scales, -1e15, 1e15)
        nearness = 1 / (1 + residuals**2 / DEGREES)
        return T_CONSTANT * self.shares / self.scales * nearness ** ((DEGREES + 1) / 2), residuals, nearness


@dataclass(frozen=True, eq=False)
class Network:
    layers: Layers

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        inputs, points = _as_inputs(np.zeros((count, len(self.layers.first)))), np.arange(count)
        for column in range(len(inputs) - 1):
            own = _Pass(Layers(*(layer[column : column + 1] for layer in self.layers)), inputs)
            part = np.sum(own.shares[0, :-1].cumsum(axis=0) < rng.random(count), axis=0)
            value = own.centres[0, part, points] + own.scales[0, part, points] * rng.standard_t(DEGREES, count)
            inputs[column] = np.clip(value, -LARGEST_INPUT, LARGEST_INPUT)
        return inputs[:-1].T.astype(float)

    def log_density(self, z: Array) -> Array:
        return np.concatenate([one.log_density() for one in self._passes(z)])

    def gradient(self, z: Array) -> Array:
        return np.concatenate([one.slopes()[1].T for one in self._passes(z)]).astype(float)

    def trained(self, z: Array, steps: int, rate: float, rng: np.random.Generator) -> "Network":
        """After raising the likelihood of the rows of `z` by Adam, at a rate that falls to nothing."""
        rows, layers = _as_inputs(z).T.copy(), Layers(*map(np.copy, self.layers))
        means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
        for step in range(1, steps + 1):
            slopes, _ = _Pass(layers, rows[rng.integers(len(rows), size=BATCH)].T).slopes()
            size = rate * min(step / 30, 1) * (1 - step / (steps + 1)) * math.sqrt(1 - 0.99**step)
            for layer, slope, mean, square in zip(layers, slopes, means, squares, strict=True):
                mean += 0.1 * (slope - mean)
                square += 0.01 * (slope**2 - square)
                layer += size * mean / (np.sqrt(square) + 1e-6)
        return Network(layers) if all(np.isfinite(layer).all() for layer in layers) else self

    def _passes(self, z: Array) -> Iterator[_Pass]:
        return (_Pass(self.layers, _as_inputs(z[start : start + BATCH])) for start in range(0, max(len(z), 1), BATCH))


def untrained_network(dim: int, rng: np.random.Generator) -> Network:
    """Close to a standard normal."""
    earlier, direct = _earlier(dim), np.zeros((dim, 3 * PARTS, dim + 1))
    direct[:, PARTS : 2 * PARTS, -1], direct[:, 2 * PARTS :, -1] = np.linspace(-1, 1, PARTS), -0.7
    layers = (
        rng.normal(size=(dim, UNITS, dim + 1)) * earlier / np.sqrt(earlier.sum(axis=2, keepdims=True)),
        rng.normal(size=(dim, UNITS, UNITS)) / math.sqrt(UNITS),
        np.zeros((dim, UNITS, 1)),
        rng.normal(size=(dim, 3 * PARTS, UNITS)) / 100,
        direct,
    )
    return Network(Layers(*(layer.astype(np.float32) for layer in layers)))


def _earlier(dim: int) -> np.ndarray:
    """Which inputs each column's network may see."""
    seen = np.tri(dim, dim + 1, -1, dtype=np.float32)
    seen[:, -1] = 1
    return seen[:, None]


def _as_inputs(z: Array) -> np.ndarray:
    bounded = np.fmin(np.fmax(z.T, -LARGEST_INPUT), LARGEST_INPUT)
    return np.vstack([bounded, np.ones(len(z))], dtype=np.float32)


def _from_inputs(layer: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    return (_flat(layer) @ inputs).reshape(*layer.shape[:2], inputs.shape[1])


def _flat(values: np.ndarray) -> np.ndarray:
    return values.reshape(values.shape[0] * values.shape[1], values.shape[2])

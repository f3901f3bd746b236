"""An autoregressive density, learnt from draws (after Uria, Murray and Larochelle, 2013).

Each column, given those before it, is a small mixture whose weights, centres and scales come from
a network of its own. Discrete columns come first, as rounded logistic distributions; the others are
Student-t. The density is exact and its draws are independent, so it serves as a proposal however
well or badly it was trained.

Arrays here are single precision, with a column for each point and a last row of ones for the biases.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesel.numerics.arrays import Array, Indices, Mask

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
    """The networks' values at some points. `spacing` is that of each discrete column's levels."""

    def __init__(self, layers: Layers, inputs: np.ndarray, spacing: np.ndarray) -> None:
        self._layers, self._inputs, self._spacing = layers, inputs, spacing[:, None, None]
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
        layers, (parts, by_centre, by_scale) = self._layers, self._parts()
        parts /= parts.sum(axis=1, keepdims=True) + TINY
        by_centre *= parts / self.scales
        by_output = np.concatenate([parts - self.shares, by_centre, parts * by_scale * self._free], axis=1)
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
        """Each part's weighted density, and the slopes of its log by the centre, in scales, and by the log scale."""
        residuals = np.clip((self._inputs[:-1, None] - self.centres) / self.scales, -1e15, 1e15)
        discrete = len(self._spacing)
        kinds = (
            _rounded_logistic(residuals[:discrete], self._spacing / self.scales[:discrete]),
            _student(residuals[discrete:], self.scales[discrete:]),
        )
        density, by_centre, by_scale = map(np.concatenate, zip(*kinds, strict=True))
        return self.shares * density, by_centre, by_scale


def _student(residuals: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, ...]:
    nearness = 1 / (1 + residuals**2 / DEGREES)
    pull = nearness * residuals * ((DEGREES + 1) / DEGREES)
    return T_CONSTANT / scales * nearness ** ((DEGREES + 1) / 2), pull, pull * residuals - 1


def _rounded_logistic(residuals: np.ndarray, width: np.ndarray) -> tuple[np.ndarray, ...]:
    below, above = (1 / (1 + np.exp(np.minimum(x - width / 2, 80))) for x in (-residuals, residuals))
    inside = -np.expm1(-width)
    pull = below - above
    return below * above * inside, pull, pull * residuals - width * (1 / inside - (below + above) / 2)


@dataclass(frozen=True, eq=False)
class Network:
    layers: Layers
    order: Indices
    origin: Array  # of the discrete columns, which the networks see standardised
    spacing: np.ndarray

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        z, points = np.zeros((count, len(self.order))), np.arange(count)
        inputs = self._inputs(z)
        for row, column in enumerate(self.order):
            own = _Pass(Layers(*(layer[row : row + 1] for layer in self.layers)), inputs, self.spacing[:0])
            part = np.sum(own.shares[0, :-1].cumsum(axis=0) < rng.random(count), axis=0)
            noise = rng.logistic(size=count) if row < len(self.spacing) else rng.standard_t(DEGREES, count)
            value = own.centres[0, part, points] + own.scales[0, part, points] * noise
            z[:, column] = inputs[row] = np.clip(value, -LARGEST_INPUT, LARGEST_INPUT)
            if row < len(self.spacing):
                z[:, column] = np.round(self.origin[row] + z[:, column] / self.spacing[row])
                inputs[row] = (z[:, column] - self.origin[row]) * self.spacing[row]
        return z

    def log_density(self, z: Array) -> Array:
        return np.concatenate([one.log_density() for one in self._passes(z)])

    def gradient(self, z: Array) -> Array:
        """Zero in discrete columns."""
        ordered, result = np.concatenate([one.slopes()[1].T for one in self._passes(z)]), np.zeros_like(z)
        result[:, self.order[len(self.spacing) :]] = ordered[:, len(self.spacing) :]
        return result

    def trained(self, z: Array, steps: int, rate: float, rng: np.random.Generator) -> "Network":
        """After raising the likelihood of the rows of `z` by Adam, at a rate that falls to nothing."""
        rows, layers = self._inputs(z).T.copy(), Layers(*map(np.copy, self.layers))
        means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
        for step in range(1, steps + 1):
            slopes, _ = _Pass(layers, rows[rng.integers(len(rows), size=BATCH)].T, self.spacing).slopes()
            size = rate * min(step / 30, 1) * (1 - step / (steps + 1)) * math.sqrt(1 - 0.99**step)
            for layer, slope, mean, square in zip(layers, slopes, means, squares, strict=True):
                mean += 0.1 * (slope - mean)
                square += 0.01 * (slope**2 - square)
                layer += size * mean / (np.sqrt(square) + 1e-6)
        return replace(self, layers=layers) if all(np.isfinite(layer).all() for layer in layers) else self

    def _passes(self, z: Array) -> Iterator[_Pass]:
        for start in range(0, max(len(z), 1), BATCH):
            yield _Pass(self.layers, self._inputs(z[start : start + BATCH]), self.spacing)

    def _inputs(self, z: Array) -> np.ndarray:
        rows, discrete = z.T[self.order], len(self.spacing)
        rows[:discrete] = (rows[:discrete] - self.origin[:, None]) * self.spacing[:, None]
        return np.vstack([np.fmin(np.fmax(rows, -LARGEST_INPUT), LARGEST_INPUT), np.ones(len(z))], dtype=np.float32)


def untrained_network(z: Array, discrete: Mask, rng: np.random.Generator) -> Network:
    """For draws like `z`, whose continuous columns are standardised."""
    dim, levels = len(discrete), z[:, discrete]
    earlier, direct = _earlier(dim), np.zeros((dim, 3 * PARTS, dim + 1))
    direct[:, PARTS : 2 * PARTS, -1], direct[:, 2 * PARTS :, -1] = np.linspace(-1, 1, PARTS), -0.7
    direct[: levels.shape[1], 2 * PARTS :, -1] = -1.5
    layers = (
        rng.normal(size=(dim, UNITS, dim + 1)) * earlier / np.sqrt(earlier.sum(axis=2, keepdims=True)),
        rng.normal(size=(dim, UNITS, UNITS)) / math.sqrt(UNITS),
        np.zeros((dim, UNITS, 1)),
        rng.normal(size=(dim, 3 * PARTS, UNITS)) / 100,
        direct,
    )
    spacing = 1 / np.maximum(levels.std(axis=0), 0.5).astype(np.float32)
    order = np.argsort(~discrete, kind="stable")
    return Network(Layers(*(layer.astype(np.float32) for layer in layers)), order, levels.mean(axis=0), spacing)


def _earlier(dim: int) -> np.ndarray:
    """Which inputs each column's network may see."""
    seen = np.tri(dim, dim + 1, -1, dtype=np.float32)
    seen[:, -1] = 1
    return seen[:, None]


def _from_inputs(layer: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    return (_flat(layer) @ inputs).reshape(*layer.shape[:2], inputs.shape[1])


def _flat(values: np.ndarray) -> np.ndarray:
    return values.reshape(values.shape[0] * values.shape[1], values.shape[2])

"""Draw the README's picture from the quick start: `uv run docs/make_picture.py`."""

import runpy
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt

import bayesel as bs

HERE = Path(__file__).parent


def draw(result: bs.Comparison, path: Path) -> None:
    az.style.use("arviz-variat")
    figure, axes = plt.subplots(1, 3, figsize=(13, 3.6), width_ratios=[1, 1.15, 1.7])
    bs.plot_compare(result, ax=axes[:2])
    bs.plot_average(result, ax=axes[2])
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    draw(runpy.run_path(str(HERE / "quickstart.py"))["result"], HERE / "quickstart.png")

"""Plots of the crop and height evaluations: a row for each split."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from agristream.plots import label

if TYPE_CHECKING:
    from models.crop.evaluation import Outcome as CropOutcome
    from models.height.evaluation import Outcome as HeightOutcome

_MOST_CROPS = 25


def crops(figure: Figure, splits: Mapping[str, Sequence[CropOutcome]]) -> None:
    figure.set_size_inches(12, 5.5 * len(splits))
    grid = figure.subplots(len(splits), 2, squeeze=False)
    for (title, outcomes), (matrix, curves) in zip(splits.items(), grid, strict=True):
        default = next(each for each in outcomes if each.figures.method == "default")
        grown = default.confusion.sum(1)
        shown = np.argsort(-grown, kind="stable")[:_MOST_CROPS]
        shares = (default.confusion / grown.clip(min=1)[:, None])[np.ix_(shown, shown)]
        image = matrix.imshow(shares, cmap="Greens", vmin=0, vmax=1)
        figure.colorbar(image, label="Share of the row", shrink=0.8)
        names = [label(default.crops[n]) for n in shown]
        matrix.set_xticks(range(len(names)), names, rotation=90, fontsize=8)
        matrix.set_yticks(range(len(names)), names, fontsize=8)
        matrix.set(title=title, xlabel="Ranked first", ylabel="Grown")

        curves.plot([0, 1], [0, 1], color="grey", linewidth=1)
        for each in outcomes:
            style = "o-" if each is default else ".:"
            curves.plot(*each.reliability.T, style, label=each.figures.method)
        curves.set(title="Calibration", xlabel="Probability of the best crop", ylabel="Share right")
        curves.grid(alpha=0.3)
        curves.legend(loc="upper left")


def heights(figure: Figure, splits: Mapping[str, Sequence[HeightOutcome]]) -> None:
    width = 1 + max(len(outcomes[0].curves) for outcomes in splits.values())
    figure.set_size_inches(3.6 * width, 3.8 * len(splits))
    grid = figure.subplots(len(splits), width, squeeze=False)
    for (title, (default, *_)), (errors, *others) in zip(splits.items(), grid, strict=True):
        errors.scatter(default.estimated_m, default.measured_m, s=5, alpha=0.4, rasterized=True)
        errors.axline((0, 0), slope=1, color="grey", linewidth=1)
        errors.set(title=title, xlabel="Estimated, m", ylabel="Measured, m")
        for axes, drawn in zip(others, default.curves, strict=False):
            height, low, high = np.array([each[:3] for each in drawn.estimates]).T
            axes.scatter(*drawn.trees, s=5, alpha=0.4, rasterized=True)
            axes.plot(drawn.dbh_cm, height, color="darkgreen", label="in an unknown plot")
            axes.fill_between(drawn.dbh_cm, low, high, color="green", alpha=0.15, label="90%")
            axes.set(title=label(drawn.species), xlabel="Diameter, cm", ylabel="Height, m")
            axes.legend(loc="upper left", fontsize=8)
        for axes in others[len(default.curves) :]:
            axes.set_axis_off()

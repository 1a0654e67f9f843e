"""Tree readings as arrays, and the Richards curve that fits them."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from models.height.network import BREAST_HEIGHT_M, Curve, Trees
from schemas.events import Reading

TALLEST_M = 120.0  # with no bound, young stands that have not levelled off fit any asymptote


def diameters(readings: Sequence[Reading]) -> NDArray[np.float32]:
    return np.array([reading.dbh_cm for reading in readings], dtype=np.float32)


def trees(readings: Sequence[Reading]) -> Trees:
    return diameters(readings), np.array([each.height_m for each in readings], dtype=np.float32)


def fit_curve(dbh_cm: NDArray[np.float32], height_m: NDArray[np.float32]) -> Curve:
    from scipy.optimize import least_squares  # only training needs it

    x = torch.from_numpy(dbh_cm).double()
    low, high = (0.1, 1e-4, 0.2), (TALLEST_M - BREAST_HEIGHT_M, 10.0, 10.0)
    guess = np.clip([height_m.max(), 1 / np.median(dbh_cm), 1.0], low, high)
    found = least_squares(
        lambda abc: Curve(*abc.tolist())(x).numpy() - height_m,
        guess,
        bounds=(low, high),
        x_scale="jac",
    )
    return Curve(*found.x.tolist())

"""The four models: data in, predictions out.

Each folder has the same files:

    network.py   the PyTorch network and its training loop; needs only PyTorch and NumPy
    features.py  events to arrays
    model.py     `Model`: splits the data, trains, predicts, and is saved as an `Artifact`

The recommender has more, for its signals and its fusion; crops have forests and a blend; heights a
curve and its plots' effects. These three keep the paper's variant in `paper/`.
Questions have a lexicon, two more networks, and a trained `starter/`.
"""

import os

# Read when PyTorch loads. By default its threads spin for milliseconds while they wait for each
# other, so training beside one busy process on two cores takes twenty times as long.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")

NAMES = ("recommender", "questions", "crop", "height")

"""The four models: data in, predictions out.

Each folder has the same files:

    network.py   the PyTorch network and its training loop; needs only PyTorch and NumPy
    features.py  events to arrays
    model.py     `Model`: splits the data, trains, predicts, and is saved as an `Artifact`

The recommender has more, for its signals and its fusion, and keeps the paper's variant in `paper/`.
"""

NAMES = ("recommender", "questions", "crop", "height")

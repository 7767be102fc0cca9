"""One adapter for each peer.

`variants(case, data)` returns the peer's ways of training the case, by name. Each is a function of the number of
epochs that trains from scratch and returns the last validation loss. The benchmark takes the quickest.
"""


def labels_of(y):
    return y.argmax(axis=1) if y.ndim == 2 else y


def layer_sizes(case, X, y):
    """Inputs, hidden units and outputs. Two classes take one output."""
    classes = int(labels_of(y).max()) + 1
    return [X.shape[1], *case.hidden, 1 if classes == 2 else classes]

"""One adapter for each peer.

`variants(case, data)` returns the peer's ways of training the case, by name. Each is a function of the number of
epochs that trains from scratch and returns the last validation loss. The benchmark takes the quickest.
"""


def targets_of(y):
    """Labels for one-hot rows, and anything else as it is."""
    return y.argmax(axis=1) if y.ndim == 2 else y


def layer_sizes(case, X, y):
    """Inputs, hidden units and outputs. A quantity or two classes take one output."""
    classes = 0 if case.is_regression else int(targets_of(y).max()) + 1
    return [X.shape[1], *case.hidden, classes if classes > 2 else 1]

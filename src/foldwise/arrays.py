"""Names for the kinds of array that pass between rooms."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Rows = NDArray[np.intp]
"""Row numbers into a dataset. Folds are these, never copies of the data."""

"""Names for the arrays that pass between modules.

Point sets hold one axis a row, so that each axis is contiguous: coordinates are (2, n) latitude
and longitude in degrees, (3, n) with altitude in metres, or (P, n) features; positions on a map
are (dim, n).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

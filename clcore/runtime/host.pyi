from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Buffer

# NumPy's stubs declare the buffer protocol only from Python 3.12 on.
_Host: TypeAlias = NDArray[Any] | np.generic | Buffer

@final
class HostView: ...

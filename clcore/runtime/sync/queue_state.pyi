from typing import final

from typing_extensions import disjoint_base

from clcore.runtime.handle import Handle
from clcore.runtime.sync.failures import FailureTracker

@final
class QueueState(FailureTracker): ...

@disjoint_base
class QueueBase(Handle): ...

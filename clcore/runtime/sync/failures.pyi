from typing_extensions import disjoint_base

LINKER_ADVICE: str
LOST_QUEUE: str

@disjoint_base
class FailureTracker: ...

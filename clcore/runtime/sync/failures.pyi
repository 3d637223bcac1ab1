from typing_extensions import disjoint_base

LINKER_ADVICE: str

@disjoint_base
class FailureTracker: ...

from typing import final

from typing_extensions import disjoint_base

from clcore.runtime.handle import Handle

LINKER_ADVICE: str

@final
class Suspect: ...

@final
class Failure: ...

@final
class Ledger: ...

@disjoint_base
class Stream(Handle): ...

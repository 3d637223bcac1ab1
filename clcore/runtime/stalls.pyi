from typing import final

from clcore.runtime.platform import Platform

@final
class Backlog: ...

def guard(platform: Platform) -> None: ...

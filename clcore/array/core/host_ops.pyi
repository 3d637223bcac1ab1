from typing import final

@final
class HostOp:
    def __init__(self, name: str, attribute: object) -> None: ...

from typing import final

@final
class Command: ...

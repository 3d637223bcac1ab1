from typing import final

@final
class Helper: ...

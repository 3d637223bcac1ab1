from typing import final

@final
class Walker: ...

from typing import final

@final
class EventRef: ...

from typing import final

@final
class QueueUses: ...

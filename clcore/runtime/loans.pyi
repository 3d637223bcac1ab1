from typing import final

@final
class Ticket: ...

@final
class Visitors: ...

@final
class MemoryLoan: ...

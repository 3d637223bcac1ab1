from typing import final

@final
class Binding: ...

@final
class Family: ...

@final
class PlanCache: ...

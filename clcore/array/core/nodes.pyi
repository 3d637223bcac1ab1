from typing import final

@final
class Node: ...

from typing import Final, final

from clcore.runtime.causes import Place

@final
class TimedLaunch:
    name: Final[str]
    device: Final[str]
    device_ptr: Final[int]
    queue: Final[int]
    nbytes: Final[int]
    global_size: Final[tuple[int, ...]]
    local_size: Final[tuple[int, ...] | None]
    place: Final[Place]
    host_ns: Final[int]
    queued_ns: Final[int]
    start_ns: Final[int]
    end_ns: Final[int]
    def wait(self) -> None: ...

def listen(launches: list[TimedLaunch]) -> None: ...
def stop_listening(launches: list[TimedLaunch]) -> None: ...

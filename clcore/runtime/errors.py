"""The exceptions for failures of a driver or a device."""

from clcore.runtime.status import Status


class Error(Exception):
    """An OpenCL operation failed. `status` and `call` are None where no driver call was involved."""

    def __init__(self, message: str, status: int | None = None, call: str | None = None) -> None:
        super().__init__(message)
        self.status = None if status is None else Status(status)
        self.call = call


class BuildError(Error):
    """A program did not compile or link. `log` is the compiler's output."""

    def __init__(
        self, message: str, status: int | None = None, call: str | None = None, log: str = ""
    ) -> None:
        super().__init__(message, status, call)
        self.log = log


class OutOfMemoryError(Error, MemoryError):
    """The device or the host could not provide the memory."""


class ReleasedError(Error):
    """An object was used after its release."""


class NoDeviceError(Error):
    """There is no OpenCL device, or none that matches the settings."""


class UnsupportedError(Error):
    """The driver or the device lacks the feature that the message names."""


class NotInPlaceError(ValueError):
    """An array cannot give a kernel its own memory to write. A launch catches this, and stages the array."""

"""The errors by which the array layer declines valid work, as opposed to reporting a mistake."""


class HostOnlyError(TypeError):
    """NumPy can do this and a device cannot: the data are strings, say, or clcore lacks the option.

    It must be raised before anything is written, since the whole call may then be repeated by NumPy on the
    host. No other error sends a call there, so a bug in clcore is never hidden by that fallback.
    """


class PrecisionError(TypeError):
    """Double precision was asked of a device that has none."""

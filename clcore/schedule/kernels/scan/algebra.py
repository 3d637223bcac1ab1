from clcore.schedule.emit.monoids import identity

__all__ = ["identity"]

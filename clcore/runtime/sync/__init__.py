"""Keeping the host and the queues in step: waits, callbacks, and memory that commands still use."""

"""The compiled path of a call: its key, its specialization and its launch."""

# Only other compiled modules call this one: see transfer.pxd.

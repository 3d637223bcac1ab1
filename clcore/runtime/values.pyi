# Only other compiled modules call this one: see values.pxd.

"""`clcore check`, which tests a device against NumPy. Importing these modules loads no driver."""

# Compiled modules cimport this one; it offers Python nothing.

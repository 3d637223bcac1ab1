"""Bridges to other libraries, a module for each. Importing this package imports none of them."""

"""The two implementations of the ring ops: inline PTX on Hopper, and plain loops on other devices."""

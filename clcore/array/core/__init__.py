"""The compiled part of the array layer: arrays, the graph of pending work, and its evaluation."""

"""The farm's machines, and the CI agents that reach them."""

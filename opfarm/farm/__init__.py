"""Many machines: their list, and the night in which they run."""

"""The pytest plugin. Each case is a test, which asks the engine for its result."""

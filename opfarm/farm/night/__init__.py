"""The nightly: a plan, a job on each runner, the way of its runs into the repository, and the verdict."""

"""Every property test draws the same examples on every run."""

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.register_profile("deep", derandomize=False, database=None, deadline=None, max_examples=500)
settings.load_profile("seeded")  # to search further: --hypothesis-profile=deep

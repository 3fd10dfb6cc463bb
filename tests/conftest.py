"""Every property test draws the same examples on every run, and Ctrl-C reaches what the tests start."""

import signal

from hypothesis import settings

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts a background job with it ignored

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.register_profile("deep", derandomize=False, database=None, deadline=None, max_examples=500)
settings.load_profile("seeded")  # to search further: --hypothesis-profile=deep

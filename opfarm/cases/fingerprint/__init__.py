"""A digest of a case's inputs, its call, and what it is judged against. A result counts while that digest holds."""

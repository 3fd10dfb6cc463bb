"""A case, where cases come from, and the verdict on one."""

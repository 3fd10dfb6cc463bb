"""The one rule that judges every result."""

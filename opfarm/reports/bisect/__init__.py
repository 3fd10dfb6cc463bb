"""Finding the release at which a case changed."""

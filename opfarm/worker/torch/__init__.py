"""PyTorch in a worker."""

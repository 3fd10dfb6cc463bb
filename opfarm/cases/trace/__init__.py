"""Recording the kernels that a PyTorch program calls, and finding the suite's cases for them."""

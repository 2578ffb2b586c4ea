"""The PyTorch back end, for NVIDIA GPUs. It also runs on torch's CPU device, so that it can be tested anywhere."""

"""What the engines for NVIDIA's tensor cores share: mma, wgmma and patch."""

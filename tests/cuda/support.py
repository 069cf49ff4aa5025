import torch


def make_integers(device, *shape, dtype=torch.float32):
    """Small integers, whose products and sums are exact."""
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randint(-2, 3, shape, generator=generator).to(device, dtype)


def multiply_exactly(a, b):
    return (a.double() @ b.double()).to(a.dtype)

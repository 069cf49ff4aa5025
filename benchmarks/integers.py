"""Benchmarks int8 GEMM with int32 results against `torch._int_mm`."""

import torch
import typer

import tilewright as tw
from algorithms.opencl.devices import resolve
from benchmarks.measuring import Implementation, measure_interleaved

SIZES = (4096, 4096, 4096), (8192, 3072, 768), (256, 11008, 4096)


def main(device: str | None = None) -> None:
    selected_device = resolve(device)
    on_gpu = selected_device.target.is_gpu
    torch_device, wait = ("cuda", torch.cuda.synchronize) if on_gpu else ("cpu", lambda: None)
    print(f"{selected_device}, against PyTorch {torch.__version__}")
    print(f"{'m × n × k':24}{'peer µs':>12}{'ours µs':>12}{'ratio':>8}")
    for m, n, k in SIZES:
        # Several operand sets, so that none stays in a GPU's L2 cache.
        torch_operands = [
            (_make_random_matrix(m, k, torch_device), _make_random_matrix(n, k, torch_device).T)
            for _ in range(12 if on_gpu else 1)
        ]
        device_operands = [
            [tw.to_device(x.cpu().numpy(), selected_device) for x in pair]
            for pair in torch_operands
        ]
        if (
            tw.matmul(*device_operands[0]).numpy()
            != torch._int_mm(*torch_operands[0]).cpu().numpy()
        ).any():
            raise SystemExit(f"{m} × {n} × {k}: the results differ")
        implementations = (
            Implementation(torch._int_mm, torch_operands, wait),
            Implementation(tw.matmul, device_operands, selected_device.synchronize),
        )
        torch_seconds, tilewright_seconds = measure_interleaved(implementations, on_gpu)
        times = f"{torch_seconds * 1e6:12.1f}{tilewright_seconds * 1e6:12.1f}"
        print(f"{f'{m} × {n} × {k}':24}{times}{torch_seconds / tilewright_seconds:8.2f}")


def _make_random_matrix(rows: int, columns: int, torch_device: str) -> torch.Tensor:
    return torch.randint(-128, 128, (rows, columns), dtype=torch.int8, device=torch_device)


if __name__ == "__main__":
    typer.run(main)

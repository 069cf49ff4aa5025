"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

TARGET_NAMES = "h100, a100, gpu, avx2, avx512, avx512_bf16 or neon"
"""The keys of `TARGETS`, written out because importing it would slow down --help."""

Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
DeviceName = Annotated[
    str | None,
    Option("--device", metavar="DEVICE", help="An index, cpu, gpu, or a part of a name."),
]
TargetName = Annotated[
    str | None,
    Option("--target", metavar="NAME", help=f"A device that need not be present: {TARGET_NAMES}."),
]
KernelName = Annotated[str, Argument(metavar="STRING", help="An instance string, full or short.")]
ProblemTokens = Annotated[
    list[str] | None,
    Argument(
        metavar="PROBLEM",
        help="Such as 'gemm 512x512x512 fp16', 'conv n=8 c=64 k=64 size=56x56 filter=3x3', "
        "or a MIOpenDriver, ckProfiler, hipblaslt-bench or rocblas-bench command.",
    ),
]
LogFile = Annotated[
    Path | None,
    Option("--file", exists=True, dir_okay=False, metavar="LOG", help="Take problems from a log."),
]
Batch = Annotated[
    int | None, Option(min=1, metavar="N", help="Override the batch size of all convolutions.")
]
CsvFile = Annotated[
    Path | None, Option("--csv", dir_okay=False, help="Also write the results as CSV.")
]
PlotFile = Annotated[
    Path | None, Option("--plot", dir_okay=False, help="Also draw a roofline: .png, .svg or .pdf.")
]

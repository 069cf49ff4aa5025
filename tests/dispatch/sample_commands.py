"""One convolution in two formats, and a log of published MIOpenDriver commands."""

from pathlib import Path

PUBLISHED_LOG = Path(__file__).parent.parent / "data" / "miopen_commands.txt"
MIOPEN_FLAGS = "-n 2 -c 8 -H 9 -W 7 -k 4 -y 3 -x 2 -F 1"
MIOPEN_COMMAND = f"MIOpenDriver convfp16 {MIOPEN_FLAGS}"
CONV_PROBLEM = "conv n=2 c=8 k=4 size=9x7 filter=3x2 dtype=fp16 layout=NGCHW,GKCYX,NGKHW"

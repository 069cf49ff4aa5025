"""MIOpenDriver's convolution commands."""

from collections.abc import Sequence
from typing import Any

from algorithms import ConvProblem
from algorithms.geometry import Geometry
from algorithms.problems.conv import make_conv_signature
from algorithms.problems.layouts import CHANNELS_FIRST, CHANNELS_LAST, get_conv_layouts
from concepts import (
    BF16,
    FP16,
    FP32,
    I8,
    Add,
    BackwardData,
    BackwardWeight,
    Forward,
    get_result_type,
)
from tilewright.problems.flags import Flags, FlagTable
from tilewright.problems.jobs import Job, make_epilogue_fields
from tilewright.problems.settings import Settings
from tilewright.problems.values import select_option

DATA_TYPES = {"conv": FP32, "convfp16": FP16, "convbfp16": BF16, "convint8": I8}

FLAGS = FlagTable(
    supported="""
        batchsize,n=100 in_channels,c=3 out_channels,k=32 group_count,g=1 spatial_dim,_=2
        in_d,!=32 in_h,H=32 in_w,W=32 fil_d,@=3 fil_h,y=3 fil_w,x=3
        conv_stride_d,#=1 conv_stride_h,u=1 conv_stride_w,v=1 pad_d,$=0 pad_h,p=0 pad_w,q=0
        dilation_d,^=1 dilation_h,l=1 dilation_w,j=1
        trans_output_pad_d,%=0 trans_output_pad_h,Y=0 trans_output_pad_w,X=0
        in_layout,I fil_layout,f out_layout,O
        forw,F=0 mode,m=conv pad_mode,z=default bias,b=0 iter,i=10 math_type,M=-1
    """,
    # These control MIOpen's search, verification and reporting. Published lines end in a bare -t.
    ignored="""
        verify,V=1 time?,t=0 wall,w=0 search,s=0 printconv,P=1 gpualloc,G=0 solution,S
        verification_cache,C init_output_nan,N=0 tuning_policy,&=0 gpubuffer_check,~=0
        use_hip_graph,J=0
    """,
    unsupported="""
        pad_val,r=0 tensor_vect,Z=0 vector_length,L=1 dump_output,o=0
        in_cast_type,U=-1 wei_cast_type,R=-1 out_cast_type,T=-1
        in_data,d weights,e in_bias,a dout_data,D
    """,
)

# The directions of bits 0, 1 and 2 of --forw. A transposed convolution's forward pass is the
# backward-data pass of the ordinary convolution, and vice versa.
_DIRECTIONS_BY_MODE = {
    "conv": (Forward, BackwardData, BackwardWeight),
    "trans": (BackwardData, Forward, BackwardWeight),
}


def find_other_operation(tokens: Sequence[str]) -> str | None:
    return None if tokens[0].startswith("conv") else tokens[0]


def parse_jobs(tokens: Sequence[str]) -> list[Job]:
    """One job for each direction in --forw."""
    data_type = select_option("MIOpenDriver's operation", tokens[0], DATA_TYPES)
    flags = Flags(FLAGS, tokens[1:])
    directions = flags.get_option("mode", _DIRECTIONS_BY_MODE)
    axes = flags.get_option("spatial_dim", {"2": "hw", "3": "dhw"})
    direction_mask = flags.get_option("forw", {str(mask): mask or 7 for mask in range(8)})
    # Math type 0 permits TF32 and does not require it, so full fp32 satisfies every value.
    flags.get_option("math_type", dict.fromkeys(("-1", "0", "1")))
    has_bias = flags.get_integer("bias") != 0
    if has_bias and direction_mask != 1:
        raise ValueError(f"{flags.labels['bias']} is supported only for the forward pass, -F 1")

    channels = [flags.get_integer("in_channels", 1), flags.get_integer("out_channels", 1)]
    orders = [_parse_layout(flags, f"{tensor}_layout", axes) for tensor in ("in", "fil", "out")]
    if flags["mode"] == "trans":
        channels.reverse()
        orders.reverse()
    layouts = get_conv_layouts([order[role] for role, order in enumerate(orders)], len(axes))
    sizes = flags.get_integer("batchsize", 1), channels[0], channels[1]
    geometry = _parse_geometry(flags, axes)
    groups = flags.get_integer("group_count") or 1
    settings = Settings(iterations=flags.get_integer("iter"))
    result_type = get_result_type(data_type, data_type, data_type)
    jobs = []
    for bit, direction in enumerate(directions):
        if direction_mask >> bit & 1:
            epilogue = make_epilogue_fields(direction, Add, result_type) if has_bias else {}
            signature = make_conv_signature(direction, data_type, layouts, **epilogue)
            jobs.append(Job(ConvProblem(*sizes, geometry, signature, groups=groups), settings))
    return jobs


def _parse_layout(flags: Flags, name: str, axes: str) -> Sequence[str]:
    channels_first, channels_last = f"NC{axes.upper()}", f"N{axes.upper()}C"
    options = {channels_first: CHANNELS_FIRST, channels_last: CHANNELS_LAST}
    return select_option(flags.labels[name], flags[name].upper() or channels_first, options)


def _parse_geometry(flags: Flags, axes: str) -> Geometry:
    def get_per_axis(prefix: str, minimum: int) -> list[int]:
        return [flags.get_integer(f"{prefix}_{axis}", minimum) for axis in axes]

    size, filter, stride, dilation = (
        get_per_axis(prefix, 1) for prefix in ("in", "fil", "conv_stride", "dilation")
    )
    padding: Any = get_per_axis("pad", 0)
    output_padding = get_per_axis("trans_output_pad", 0)
    pad_mode: Any = flags.get_option("pad_mode", {"default": "", "same": "same", "valid": "valid"})
    is_transposed = flags["mode"] == "trans"
    if pad_mode and (is_transposed or min(max(dilation), max(filter)) > 1):
        # MIOpen silently ignores the flag in these cases.
        label = flags.labels["pad_mode"]
        raise ValueError(f"{label} {pad_mode} is not supported with dilation or -m trans")
    if is_transposed:
        return Geometry.transposed(size, filter, stride, padding, dilation, output_padding)
    if any(output_padding):
        raise ValueError("--trans_output_pad needs -m trans")
    if pad_mode:
        # MIOpen pads symmetrically, so its "same" rounds an odd total padding down.
        padding = [left for left, _ in Geometry.of(size, filter, stride, pad_mode).padding]
    return Geometry.of(size, filter, stride, padding, dilation)

"""The translation of OpenCL's PTX, checked as text and with ptxas."""

import re

import pytest

from algorithms import ContractionFamily
from algorithms.cuda.ptx import MAX_STATIC_SHARED_BYTES, translate_ptx
from algorithms.opencl.target import H100
from reflect import families
from tests.kernels.layers import layers
from tests.kernels.nvidia_compiler import PTXAS, assemble_ptx, compile_to_ptx

needs_ptxas = pytest.mark.skipif(not PTXAS.exists(), reason="needs nvidia-cuda-nvcc")


def make_driver_ptx(tile_bytes=1024, register="%envreg7"):
    """A kernel in the dialect of NVIDIA's OpenCL compiler."""
    return f""".version 8.5
.target sm_90a, texmode_independent
.address_size 64

.entry contract(
	.param .align 4 .b8 contract_param_0[12],
	.param .u64 .ptr .global .align 2 contract_param_1
)
.reqntid 128, 1, 1
{{
	.reg .b32 	%r<9>;
	.reg .b64 	%rd<4>;
	.shared .align 4 .u32 contract_$_tile_count;
	.shared .align 128 .b8 contract_$_tile[{tile_bytes}];

	ld.param.u64 	%rd1, [contract_param_1];
	mov.b32	%r1, %envreg0;
	mov.b32 %r2, %envreg5;
	mov.b32	%r3, %envreg6;
	mov.b32	%r4, {register};
	mov.u64 	%rd2, contract_$_tile;
	st.shared.v4.u32 	[%rd2+16], {{%r1, %r2, %r3, %r4}};
	mov.u32 	%r7, contract_$_tile_count;
	st.shared.u32 	[%r7], %r3;
	bar.sync 	0;
	ld.shared.u32 	%r5, [contract_$_tile+24];
	ld.shared.u32 	%r6, [contract_$_tile_count];
	st.global.v2.u32 	[%rd1], {{%r5, %r6}};
	ret;
}}
\0\0""".encode()


def test_launch_environment_becomes_cudas():
    text = translate_ptx(make_driver_ptx()).text
    assert re.findall(r"mov\.u32\s+%r[1-4], (.*);", text) == ["0", "0", "%nctaid.x", "%nctaid.y"]
    assert ".param .u64 contract_param_1" in text
    assert ".target sm_90a\n" in text
    assert "\0" not in text


def test_shared_memory_within_the_limit_stays_static():
    ptx = translate_ptx(make_driver_ptx(MAX_STATIC_SHARED_BYTES - 128))
    assert ptx.dynamic_shared_bytes == 0
    assert "[contract_$_tile+24]" in ptx.text


def test_larger_shared_variables_get_aligned_offsets_in_dynamic_memory():
    ptx = translate_ptx(make_driver_ptx(MAX_STATIC_SHARED_BYTES))
    assert ptx.dynamic_shared_bytes == 128 + MAX_STATIC_SHARED_BYTES
    assert ".extern .shared .align 128 .b8 tilewright_dynamic_shared[];" in ptx.text
    assert re.findall(r"tilewright_dynamic_shared([+\d]+)", ptx.text) == [
        "+128",
        "+0",
        "+128+24",
        "+0",
    ]


@pytest.mark.parametrize(
    ("binary", "message"),
    [(b"\x7fELF\xff", "is not 64-bit PTX"), (make_driver_ptx(register="%envreg9"), "%envreg9")],
    ids=["machine code", "unknown register"],
)
def test_untranslatable_binaries_are_refused(binary, message):
    with pytest.raises(ValueError, match=message):
        translate_ptx(binary)


@needs_ptxas
@pytest.mark.parametrize(("tile_bytes", "has_static_memory"), [(1024, True), (200_000, False)])
def test_translation_assembles(tile_bytes, has_static_memory, tmp_path):
    report = assemble_ptx(translate_ptx(make_driver_ptx(tile_bytes)).text.encode(), tmp_path)
    assert ("bytes smem" in report) == has_static_memory


@pytest.mark.toolchain
def test_each_familys_kernel_assembles_with_the_same_shared_memory(tmp_path):
    problem, dynamic_families = layers(fused=True)["dense-conv"].get_problem(), set()
    for family in families(ContractionFamily):
        kernels = (k for k in family.candidates(problem, H100) if k.supports(problem, H100))
        if kernel := next(kernels, None):
            source = kernel.schedule(problem, H100).launches[-1].source
            original = compile_to_ptx(source, tmp_path)
            translated = translate_ptx(original)
            original_bytes, static_bytes = (
                sum(map(int, re.findall(r"(\d+) bytes smem", assemble_ptx(ptx, tmp_path))))
                for ptx in (original, translated.text.encode())
            )
            assert static_bytes + translated.dynamic_shared_bytes == original_bytes
            assert static_bytes <= MAX_STATIC_SHARED_BYTES
            if translated.dynamic_shared_bytes:
                dynamic_families.add(family.name)
    assert "Wgmma" in dynamic_families

"""Modules for the plugin to check. Each follows `PREAMBLE`, and imports only `HELPERS`."""


def declare(tile):
    """A declaration that is valid if `tile` is a positive multiple of 4."""
    return f"ConvBuilder[sig, Portable({tile}, 64, 16, 4, 4)].Instance"


BAD = declare(63)
V3 = """
copy = InputTransfer(
    BlockTransfer(4, 64, 1), LdsTransfer(2, 8, 8, False, True),
    AccessOrder((1, 0, 2)), AccessOrder((1, 0, 2)),
)
v3 = FwdXdlV3(
    thread_block=ThreadBlock(256, MNK(128, 128, 32)),
    gridwise_gemm=GridwiseFwdXdlGemm(8, 8, XdlParams(32, 32, 2, 2)),
    transfer=Transfer(copy, copy, OutputTransfer(ThreadCluster(1, 32, 1, 8), Epilogue(1, 1, 8))),
    block_gemm=BlockGemm(PipelineVersion.V1, PipelineScheduler.INTRAWAVE),
)
"""
PORTABLE_FIELDS = """
    n_per_block: int = 64
    k_per_block: int = 16
    m_per_item: int = 4
    n_per_item: int = 4
    k_waves: int = 1
    double_buffer: bool = True
"""
VALID_NAME = f"{declare(64)}.instance_string()"

HELPERS = {
    "sizes/__init__.py": "from .odd import ODD as ODD\nfrom . import odd\n",
    "sizes/odd.py": "from typing import Final\nODD: Final = 63\nPLAIN = ODD - 2\n",
    "patched.py": "TILE = 63\n",
    "rebinding.py": "TILE = 63\ndef fix() -> None:\n    global TILE\n    TILE = 64\nfix()\n",
    "even.py": "TILE = 64\n",
    "hidden.py": "__all__ = ['OTHER']\nTILE = 64\nOTHER = 1\n",
    "side_effect.py": "open('side_effect.txt', 'w').close()\nTILE = 63\n",
}

# The error code, and a module whose import fails at its last line.
INVALID = {
    "literal": ("limit", BAD),
    "arithmetic": ("limit", declare("2**6 - 8 // 8 + (1 << 2) % 4 * -max(1, 2)")),
    "family_builder": ("limit", "PortableBuilder[sig, Portable(64, 64, 16, 4, n_per_item=5)]"),
    "gemm": ("limit", "GemmBuilder[GemmSignature(FP32), Portable(64, 64, 16, 0, 4)]"),
    "once_assigned": ("limit", f"M, N = 63, 64\nTILE: int = M\nK = {declare('TILE')}"),
    "unpacked": ("limit", "TILE = 63, 64, 16\nConvBuilder[sig, Portable(*TILE, 4, 4)]"),
    "final_import": ("limit", f"from sizes.odd import ODD\n{declare('ODD')}"),
    "reexport": ("limit", f"from sizes import ODD as T\n{declare('T')}"),
    "module_attribute": ("limit", f"import sizes.odd\n{declare('sizes.odd.PLAIN')}"),
    "star_import": ("limit", f"from sizes.odd import *\n{declare('PLAIN')}"),
    "not_in_all": ("limit", f"TILE = 63\nfrom hidden import *\n{declare('TILE')}"),
    "side_effect_import": ("limit", f"from side_effect import TILE\n{declare('TILE')}"),
    "non_ascii": ("limit", f"text = 'é×'; K = {BAD}"),
    "class_body": ("limit", f"class Kernels:\n    TILE = 63\n    K = {declare('TILE')}"),
    "class_constant": ("limit", f"class Sizes:\n    TILE = 63\n{declare('Sizes.TILE')}"),
    "own_enum": ("limit", f"class Size(enum.IntEnum):\n    ODD = 63\n{declare('Size.ODD')}"),
    "taken_branch": ("limit", f"TILE = 63\nif TILE > 32:\n    {declare('TILE')}"),
    "constant_loop": ("limit", f"for index in range(3):\n    {BAD}"),
    "evolve": (
        "limit",
        "base = Portable(64, 64, 16, 4, 4)\nConvBuilder[sig, attrs.evolve(base, k_waves=3)]",
    ),
    "setter": (
        "limit",
        f"{V3}ConvBuilder[sig, v3.with_thread_block(ThreadBlock(128, MNK(128, 128, 32)))]",
    ),
    "trait_as_parameter": (
        "limit",
        f"K = {declare(64)}\n{declare('InstanceTraits[K].m_per_block + 1')}",
    ),
    "own_descriptor": (
        "limit",
        f"@attrs.frozen\nclass Own:\n    m_per_block: int{PORTABLE_FIELDS}"
        "ConvBuilder[sig, Own(63)]",
    ),
    "named_tuple": (
        "limit",
        f"class Own(typing.NamedTuple):\n    m_per_block: int{PORTABLE_FIELDS}"
        "PortableBuilder[sig, Own(63)]",
    ),
    "missing_member": (
        "concept",
        f"@dataclasses.dataclass(frozen=True)\nclass Own:{PORTABLE_FIELDS}ConvBuilder[sig, Own()]",
    ),
    "mistyped_member": (
        "concept",
        f"class Own:\n    m_per_block = 64.0{PORTABLE_FIELDS}PortableBuilder[sig, Own()]",
    ),
    "nested_member": (
        "concept",
        f"{V3}@attrs.frozen\nclass Block:\n    block_size: int\n"
        "block: typing.Any = Block(256)\nFwdXdlV3Builder[sig, v3.with_thread_block(block)]",
    ),
    "other_direction": ("concept", f"{V3}GemmBuilder[GemmSignature(FP16), v3]"),
    "other_kind_of_signature": ("signature", "GemmBuilder[sig, Reference()]"),
    "rejected_signature": ("signature", f"{V3}FwdXdlV3Builder[GemmSignature(FP16), v3]"),
    "inline_signature": (
        "signature",
        "GemmBuilder[GemmSignature(FP16, c_operation=Add), Reference()]",
    ),
    "evolved_signature": (
        "signature",
        "ConvBuilder[attrs.evolve(sig, accumulation_data_type=I32), Reference()]",
    ),
    "unused_signature": ("signature", "GemmSignature(FP16, accumulation_data_type=I32)"),
    "malformed_string": ("string", "from_string('Portable_' + 'Gem')"),
    "unknown_family": ("string", "from_string('Portabel_Gemm')"),
}

# Modules that import without an error, most of which a naive evaluation would report.
VALID = {
    "valid": f"K = {declare(64)}\nassert from_string({VALID_NAME}) is K",
    "reassigned": f"TILE = 63\nTILE = 64\n{declare('TILE')}",
    "augmented": f"TILE = 63\nTILE += 1\n{declare('TILE')}",
    "loop_variable": f"TILE = 63\nfor TILE in 32, 64:\n    {declare('TILE')}",
    "walrus": f"TILE = 63\n[(TILE := 64) for _ in 'a']\n{declare('TILE')}",
    "match_capture": f"TILE = 63\nmatch 64:\n    case TILE:\n        pass\n{declare('TILE')}",
    "global_statement": f"from rebinding import TILE\n{declare('TILE')}",
    "globals_function": f"TILE = 63\nglobals()['TILE'] = 64\n{declare('TILE')}",
    "star_rebinds": f"TILE = 63\nfrom even import *\n{declare('TILE')}",
    "patched_module": f"import patched\npatched.TILE = 64\n{declare('patched.TILE')}",
    "patched_by_name": f"import patched\nsetattr(patched, 'TILE', 64)\n{declare('patched.TILE')}",
    "patched_class": f"class Sizes:\n    T = 63\nSizes.T = 64\n{declare('Sizes.T')}",
    "skipped_by_mypy": f"TILE = 63\nif not typing.TYPE_CHECKING:\n    TILE = 64\n{declare('TILE')}",
    "parameter": f"TILE = 63\ndef f(TILE: int = TILE) -> None:\n    {declare('TILE')}\nf(8)",
    "comprehension": f"TILE = 63\n[{declare('TILE')} for TILE in (8, 16)]",
    "lambda_parameter": f"TILE = 63\n(lambda TILE: {declare('TILE')})(8)",
    "class_scope": (
        "TILE = 64\nclass Kernels:\n"
        f"    K = {declare('TILE')}\n    TILE = 63\n"
        f"    def build(self) -> object:\n        return {declare('TILE')}\nKernels().build()"
    ),
    "nonlocal_statement": (
        "def outer() -> object:\n    tile = 63\n"
        "    def fix() -> None:\n        nonlocal tile\n        tile = 64\n"
        f"    fix()\n    return {declare('tile')}\nouter()"
    ),
    "mutated_list": f"TILES = [63]\nTILES.insert(0, 64)\n{declare('TILES[0]')}",
    "mutated_descriptor": (
        f"@attrs.define\nclass Own:\n    m_per_block: int{PORTABLE_FIELDS}"
        "    def fix(self) -> None:\n        self.m_per_block = 64\n"
        "own = Own(63)\nown.fix()\nConvBuilder[sig, own]"
    ),
    "descriptor_with_code": (
        f"@dataclasses.dataclass\nclass Own:\n    m_per_block: int{PORTABLE_FIELDS}"
        "    def __post_init__(self) -> None:\n        self.m_per_block += 1\n"
        "ConvBuilder[sig, Own(63)]"
    ),
    "descriptor_with_property": (
        f"class Own:{PORTABLE_FIELDS}"
        "    @property\n    def m_per_block(self) -> int:\n        return 64\n"
        "ConvBuilder[sig, Own()]"
    ),
    "shadowed_builtin": f"def min(a: int, b: int) -> int:\n    return b\n{declare('min(63, 64)')}",
    "handled": f"try:\n    {BAD}\nexcept ConstraintError:\n    pass",
    "suppressed": f"with contextlib.suppress(TypeError):\n    {BAD}",
    "handled_by_caller": (
        f"def inner() -> object:\n    return {BAD}\ndef outer() -> object:\n    return inner()\n"
        "with contextlib.suppress(TypeError):\n    outer()"
    ),
    "guarded": f"TILE = 63\nif TILE % 4 == 0:\n    {declare('TILE')}",
    "unknown_condition": f"if os.getpid() < 0:\n    {BAD}",
    "conditional_expression": f"TILE = 63\nK = None if TILE % 4 else {declare('TILE')}",
    "short_circuit": f"TILE = 63\nK = TILE % 4 or {declare('TILE')}",
    "empty_loop": f"for index in range(0):\n    {BAD}",
    "early_return": (
        "TILE = 63\ndef build_if_valid() -> object:\n    if TILE % 4:\n        return None\n"
        f"    return {declare('TILE')}\nbuild_if_valid()"
    ),
    "huge_power": f"def unused() -> object:\n    return {declare('9**9**9**9')}",
    "own_operation": (
        "class Twice(ElementwiseOperation):\n    expression = '2 * x'\n"
        "from_string('GPU_Reference_Gemm_fp32_RowMajor_RowMajor_RowMajor_'\n"
        "    'cde_elementwise_operation=Twice')"
    ),
}

LITERALS = f"""
K = {declare(64)}
traits = InstanceTraits[K]
reveal_type(InstanceTraits[K].block_size)
reveal_type(traits.k_per_block)
reveal_type(InstanceTraits[K].m_per_item)
reveal_type(InstanceTraits[from_string({VALID_NAME})].n_per_block)
reveal_type(InstanceTraits[{declare("os.getpid()")}].block_size)
size: typing.Literal[256] = traits.block_size
variable = traits.block_size
variable += 1
sizes = [traits.block_size]
sizes.append(1)
FINAL: typing.Final = traits.block_size
print(traits.block_size == 128, FINAL == 128)
"""

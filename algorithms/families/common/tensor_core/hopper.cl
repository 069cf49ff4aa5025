{# Hopper's mbarriers, matrix descriptors and wgmma instruction, as inline PTX. #}
{% import "families/common/ptx.cl" as ptx_library with context %}

{% macro define_primitives() %}
{{ ptx_library.define_primitives() }}
// The compiler targets sm_90, so instructions of sm_90a pass through it as comments. `edit_ptx`
// changes the PTX's target and uncomments them.
#define SM90A(text) "/*sm90a " text " sm90a*/"

INLINE void mbarrier_init(const uint mbarrier, const uint arrival_count) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;"
                 :: "r"(mbarrier), "r"(arrival_count) : "memory");
}
INLINE void mbarrier_wait(const uint mbarrier, const uint phase) {
    asm volatile("{.reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
                 "@!done bra again;}" :: "r"(mbarrier), "r"(phase) : "memory");
}
INLINE void mbarrier_arrive(const uint mbarrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(mbarrier) : "memory");
}
// Arrives once all of this thread's earlier cp.async copies have completed.
INLINE void cp_async_mbarrier_arrive(const uint mbarrier) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];"
                 :: "r"(mbarrier) : "memory");
}
// Makes writes to local memory visible to the async proxy, through which wgmma and TMA access it.
INLINE void fence_async_proxy(void) { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// A named barrier for each warpgroup. Barrier 0 belongs to the work-group.
INLINE void sync_warpgroup(const uint warpgroup) {
    asm volatile("bar.sync %0, 128;" :: "r"(warpgroup + 1) : "memory");
}
// Tells the compiler that `value` is warp-uniform, so that it can use uniform registers.
INLINE int make_warp_uniform(const int value) { return warp_shuffle(value, 0); }

// The wgmma descriptor of a matrix of unswizzled 8 × 8 core matrices, which are `leading_bytes`
// apart along k and `stride_bytes` apart along m or n.
INLINE ulong make_descriptor(const uint address, const uint leading_bytes,
                             const uint stride_bytes) {
    return upsample(stride_bytes / 16, address / 16 + (leading_bytes / 16 << 16));
}
// The descriptor of a matrix in swizzled lines of 32, 64 or 128 bytes. Groups of eight lines are
// `stride_bytes` apart. In an MN-major matrix, m or n continues `leading_bytes` after a line.
INLINE ulong make_swizzled_descriptor(const uint address, const uint line_bytes,
                                      const uint stride_bytes, const uint leading_bytes) {
    return make_descriptor(address, leading_bytes, stride_bytes)
        | (line_bytes == 128 ? 1UL : line_bytes == 64 ? 2UL : 3UL) << 62;
}
INLINE ulong advance_descriptor(const ulong descriptor, const uint bytes) {
    return upsample((uint)(descriptor >> 32), (uint)descriptor + bytes / 16);
}
{% endmacro %}

{# The read-write operands that bind inline assembly to the array `accumulators`. #}
{% macro bind_accumulators(instruction) %}
{% filter wordwrap(92) | indent(8) %}
{% for i in range(instruction.accumulator_count) -%}
"{{ instruction.accumulator_constraint }}"(accumulators[{{ i }}]){{ ", " if not loop.last }}
{%- endfor %}
{% endfilter %}
{% endmacro %}

{# Takes a `WgmmaInstruction`. #}
{% macro define_wgmma(instruction) %}
{% set a, b, accumulate = instruction.input_placeholders %}
// accumulators = a × b over 32 bytes of k, plus their previous values if `accumulate` is not 0.
INLINE void wgmma(acc_t *accumulators, const ulong a, const ulong b, const int accumulate) {
    asm volatile(SM90A("{.reg .pred keep; setp.ne.b32 keep, {{ accumulate }}, 0;"
        "{{ instruction.opcode }} {"
{% for line in instruction.accumulator_lines %}
        "{{ line }}"
{% endfor %}
        "}, {{ a }}, {{ b }}, keep{{ instruction.immediates }};}")
      : {{ bind_accumulators(instruction) }}
      : "l"(a), "l"(b), "r"(accumulate));
}
// Keeps the compiler from moving accesses to the accumulators across a wait for wgmma.
INLINE void fence_accumulators(acc_t *accumulators) {
    asm volatile("" : {{ bind_accumulators(instruction) }} :: "memory");
}
#define WGMMA_FENCE() asm volatile(SM90A("wgmma.fence.sync.aligned;") ::: "memory")
#define WGMMA_COMMIT() asm volatile(SM90A("wgmma.commit_group.sync.aligned;") ::: "memory")
#define WGMMA_WAIT(pending) \
    asm volatile(SM90A("wgmma.wait_group.sync.aligned " #pending ";") ::: "memory")
{% endmacro %}

{# Warp intrinsics and `cp.async` as inline PTX, for NVIDIA GPUs from sm_80 on. #}

{% macro define_primitives() %}
INLINE void sync_warp(void) { asm volatile("bar.warp.sync 0xFFFFFFFF;" ::: "memory"); }
INLINE uint warp_ballot(const bool predicate) {
    uint mask;
    asm volatile("{.reg .pred p; setp.ne.b32 p, %1, 0; vote.sync.ballot.b32 %0, p, 0xFFFFFFFF;}"
                 : "=r"(mask) : "r"((int)predicate));
    return mask;
}
INLINE index_t warp_shuffle(const index_t value, const int lane) {
    uint low = value, high = (long)value >> 32;
    asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, 0xFFFFFFFF;" : "+r"(low) : "r"(lane));
    if (sizeof(index_t) == 8)
        asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, 0xFFFFFFFF;" : "+r"(high) : "r"(lane));
    return upsample(high, low);
}
// An optimisation barrier. Without it, the compiler hoists each `value` + constant out of the loop
// and into a register of its own.
INLINE uint make_opaque(uint value) {
    asm volatile("" : "+r"(value));
    return value;
}
INLINE local char *make_opaque_pointer(local char *address) {
    return (local char *)(size_t)make_opaque((size_t)address);
}
INLINE void cp_async_commit(void) { asm volatile("cp.async.commit_group;" ::: "memory"); }
#define CP_ASYNC_WAIT(pending) asm volatile("cp.async.wait_group " #pending ";" ::: "memory")
// The XOR swizzle: permutes the 16-byte units of each line, so that one column of eight consecutive
// lines has no bank conflict.
INLINE uint swizzle(const uint address, const uint line_bytes) {
    return address ^ (address >> 3 & line_bytes - 16);
}
{% endmacro %}

{#
Takes an `AsyncCopy`. For its operand x, defines `x_copy` and `x_copy_from`, which copy one vector
to local memory, or write zeros for padding.
#}
{% macro define_async_copy(copy) %}
{% set x, window = copy.operand, copy.partial_window_index %}
// `source` is the address of p, and `predicate` includes p's padding test.
INLINE void {{ x }}_copy_from(const Job *job, local char *destination,
                        global const {{ x }}_t *source, const {{ x }}_place p,
                        const uint predicate) {
{% if copy.is_synchronous %}
    *(local {{ x }}_t *)destination = predicate ? *source : 0;
{% elif window is not none %}
{% set limit = scope.format_number(x ~ "_limit" ~ window, copy.view.windows[window].limit) %}
    const int remaining = {{ limit }} - p.w{{ window }};
    asm volatile("{{ copy.instruction }}, %2;"
        :: "r"((uint)(size_t)destination), "l"(source),
           "r"(predicate ? {{ copy.element_bytes }} * min(remaining, {{ copy.vector_width }}) : 0));
{% else %}
    asm volatile("{.reg .pred skip; setp.eq.b32 skip, %2, 0; {{ copy.instruction }}, skip;}"
        :: "r"((uint)(size_t)destination), "l"(source), "r"(predicate));
{% endif %}
}
INLINE void {{ x }}_copy(const Job *job, local char *destination, const {{ x }}_place p,
                   const bool in_bounds) {
    {{ x }}_copy_from(job, destination, job->{{ x }} + p.at, p, in_bounds & {{ x }}_inside(job, p));
}
// base + offset as one instruction. The compiler would split it, and keep the parts in registers.
INLINE global const {{ x }}_t *{{ x }}_add_offset(global const {{ x }}_t *base,
                                      const index_t offset) {
{% if scope.index_type == "int" %}
    asm volatile("mad.wide.s32 %0, %1, %2, %0;"
                 : "+l"(base) : "r"(offset), "r"({{ copy.element_bytes }}));
    return base;
{% else %}
    return base + offset;
{% endif %}
}
{% endmacro %}

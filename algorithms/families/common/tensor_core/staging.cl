{#
Moves a 16-bit output through local memory, one chunk of columns at a time, so that global stores
write whole lines. A residual takes the same path in reverse. `thread` is the index in the warp,
or in the warpgroup if the output is transposed. See `Staging`.
#}
{% import "epilogue.cl" as epilogue with context %}
{% set staging = store.staging %}
#define CHUNKS {{ staging.chunk_count }}
#define CHUNK_COLUMNS {{ staging.chunk_columns }}
#define STAGING_PITCH {{ staging.pitch_bytes }}
#define CHUNK_ACCESSES {{ staging.accesses_per_chunk }}  // to global memory, for each thread
typedef {{ staging.vector_type }} access_t;

{# Declares the line offset and the element offset of the vector number `access`. #}
{% macro declare_access_offsets() %}
const int line_offset = access / {{ staging.accesses_per_line }} * {{ staging.lines_per_pass }},
            i = access % {{ staging.accesses_per_line }} * {{ staging.access_stride }};
{%- endmacro %}

{# The address of that vector in the staging buffer. #}
{% macro staging_address() %}
(local access_t *)(staging
            + (thread / {{ staging.threads_per_line }} + line_offset) * STAGING_PITCH + 2 *
{%- if staging.overhangs_line %} min(in_line + i, {{ staging.last_vector_start }}))
{%- else %} (in_line + i))
{%- endif %}
{% endmacro %}

{# Its address in a tensor. In this form, the vectors of a line share one base register. #}
{% macro global_address(tensor, field) %}
(global access_t *)(job->{{ tensor }} + (corner.{{ field }} + line.{{ field }})
    + (p.{{ field }} - corner.{{ field }}))
{%- endmacro %}

{# Runs the caller's block for each `access` of a chunk. The block may use `in_bounds`. #}
{% macro for_each_access() %}
{% set line_threads, dimension = staging.threads_per_line, staging.line_dimension %}
    const index_t n = first_n + chunk * CHUNK_COLUMNS,
        line_start = {{ "rows.first[0] - thread / 32 * 16" if staging.is_transposed else "n" }};
{% if staging.has_partial_chunk %}
    const int columns = min(N - n,
        (index_t)min(CHUNK_COLUMNS, {{ staging.column_count }} - chunk * CHUNK_COLUMNS));
{% else %}
    const int columns = min(N - n, (index_t)CHUNK_COLUMNS);
{% endif %}
{% if staging.is_transposed %}
    const int line_length = min(M - line_start, (index_t)64);
{% else %}
    const int line_length = columns;
{% endif %}
    const int in_line = thread % {{ line_threads }} * {{ staging.vector_width }},
        first_line = thread / {{ line_threads }};
    const out_place corner = out_add(origin, out_{{ dimension }}(job, line_start + in_line));
    #pragma unroll
    for (int access = 0; access < CHUNK_ACCESSES; access++) {
        {{ declare_access_offsets() }}
{% if staging.is_transposed %}
        const out_place line = out_n(job, n + first_line + line_offset);
        const bool has_line = first_line + line_offset < columns;
{% else %}
        const out_place line =
            out_m(job, rows.first[line_offset / 8] + first_line + line_offset % 8);
        const bool has_line = first_line + line_offset % 8 < rows.count[line_offset / 8];
{% endif %}
        const out_place p = out_add(origin, out_{{ dimension }}(job, line_start + in_line + i));
        const bool in_bounds =
            has_line & in_line + i < line_length & out_inside(job, out_add(p, line));
        {{ caller() | trim | indent(8) }}
    }
{% endmacro %}

INLINE void sync_staging(void) {
    {{ "sync_warpgroup(get_local_id(0) / 128)" if staging.is_transposed else "sync_warp()" }};
}

// The address that a lane gives to ldmatrix or stmatrix, which move pairs i to i + 3.
INLINE uint get_matrix_address(local char *staging, const int i, const int thread) {
{% if staging.is_transposed %}
    return (size_t)staging + (4 * i + thread / 16 % 2 * 8 + thread % 8) * STAGING_PITCH
        + thread / 32 * 32 + thread / 8 % 2 * 16;
{% else %}
    return (size_t)staging + thread % 16 * STAGING_PITCH + 8 * i + thread / 16 * 16;
{% endif %}
}

{% if staging.has_residual %}
{% set residual = "d" ~ staging.residual_index %}
{{ epilogue.define_finish("finish_with_residual", 1, "n", true, staging.residual_index) }}
{{ epilogue.define_finish("finish_with_residual2", 2, "n", true, staging.residual_index) }}
INLINE void load_residual(const Job *job, const out_place origin, const FragmentRows rows,
                          const index_t first_n, const int chunk, access_t *vectors,
                          const int thread) {
{% call for_each_access() %}
vectors[access] = in_bounds ? *{{ global_address(residual, residual) }} : (access_t)0;
{% endcall %}
}

// Prefetches a fragment's residual into the L2 cache.
INLINE void prefetch_residual(const Job *job, const out_place origin, const FragmentRows rows,
                              const index_t first_n, const int thread) {
    #pragma unroll 1
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
{% filter indent(4, first=true) %}
{% call for_each_access() %}
if (in_bounds)
    asm volatile("prefetch.global.L2 [%0];" :: "l"({{ global_address(residual, residual) }}));
{% endcall %}
{% endfilter %}
    }
}

// Converts a chunk of the residual from the layout of its loads to that of the accumulators.
INLINE void redistribute_residual(const access_t *vectors, uint *pairs, local char *staging,
                                  const int thread) {
    const int in_line = thread % {{ staging.threads_per_line }} * {{ staging.vector_width }};
    sync_staging();
    #pragma unroll
    for (int access = 0; access < CHUNK_ACCESSES; access++) {
        {{ declare_access_offsets() }}
        if (in_line + i < {{ staging.line_length }}) *{{ staging_address() }} = vectors[access];
    }
    sync_staging();
    #pragma unroll
    for (int i = 0; i < CHUNK_COLUMNS / 4; i += 4)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4{{ ".trans" if staging.is_transposed }}"
            ".shared.b16 {{ "{%0, %1, %2, %3}" }}, [%4];"
            : "=r"(pairs[i]), "=r"(pairs[i + 1]), "=r"(pairs[i + 2]), "=r"(pairs[i + 3])
            : "r"(get_matrix_address(staging, i, thread)) : "memory");
}
{% endif %}

// Padding becomes offset 0, so that auxiliary tensors can be read unpredicated.
INLINE out_place get_safe_offset(const Job *job, const out_place row, const index_t n) {
    const out_place p = out_add(row, out_n(job, n));
    return out_inside(job, p) ? p : (out_place){0};
}

{# The epilogue of the column `n`, or of a pair. `component` selects from the pair. #}
{% macro call_finish(suffix, n, component) %}
{{ "finish_with_residual" if staging.has_residual else "finish" }}{{ suffix }}(job,
            get_safe_offset(job, lane_rows[row_group], {{ n }}), pair{{ component }}
{%- if staging.has_residual %}, as_ushort2(pairs[i]){{ component }}{% endif %})
{%- endmacro %}

// Applies the epilogue to one chunk. `pairs` holds any residual on entry, and the outputs on exit.
INLINE void finish_chunk(const Job *job, const out_place origin, const FragmentRows rows,
                         const index_t first_n, const int chunk, const acc_t *accumulators,
                         uint *pairs, const int lane) {
    const out_place lane_rows[2] = {get_lane_row(job, origin, rows, 0, lane),
                                    get_lane_row(job, origin, rows, 1, lane)};
    #pragma unroll
    for (int i = 0; i < CHUNK_COLUMNS / 4; i++) {
        const int index = min(chunk * CHUNK_COLUMNS / 4 + i, {{ staging.last_pair_index }}),
            row_group = index % 2;
        const index_t n = first_n + index / 2 * 8 + lane % 4 * 2;
        const acc_pair pair = (acc_pair)(accumulators[2 * index], accumulators[2 * index + 1]);
{% if store.converts_pairs %}
        pairs[i] = as_uint({{ call_finish("2", "min(n, (index_t)N - 2)", "") }});
{% else %}
        pairs[i] = as_uint((ushort2)({{ call_finish("", "min(n, (index_t)N - 1)", ".x") }},
            {{ call_finish("", "min(n + 1, (index_t)N - 1)", ".y") }}));
{% endif %}
    }
}

// Registers to the staging buffer.
INLINE void stage_chunk(const uint *pairs, local char *staging, const int thread) {
    sync_staging();
    #pragma unroll
{% if staging.has_stmatrix %}
    for (int i = 0; i < CHUNK_COLUMNS / 4; i += 4)
        asm volatile("stmatrix.sync.aligned.m8n8.x4{{ ".trans" if staging.is_transposed }}"
            ".shared.b16 [%0], {{ "{%1, %2, %3, %4}" }};"
            :: "r"(get_matrix_address(staging, i, thread)),
               "r"(pairs[i]), "r"(pairs[i + 1]), "r"(pairs[i + 2]), "r"(pairs[i + 3]) : "memory");
{% else %}
    for (int i = 0; i < CHUNK_COLUMNS / 4; i++)
        *(local uint *)(staging + (thread / 4 + i % 2 * 8) * STAGING_PITCH + i / 2 * 16
            + thread % 4 * 4) = pairs[i];
{% endif %}
}

// The staging buffer to global memory.
INLINE void store_chunk(const Job *job, const out_place origin, const FragmentRows rows,
                        const index_t first_n, const int chunk, local char *staging,
                        const int thread) {
    sync_staging();
{% call for_each_access() %}
const access_t bits = *{{ staging_address() }};
if (in_bounds) *{{ global_address("e", "at") }} = bits;
{% endcall %}
}

{# The GEMM of one position, for one panel of weights and one k block. #}

{% macro run_microkernel(row_count) %}
{% set rows, vectors = range(row_count), range(descriptor.vectors) %}
{% for row in rows %}
vector {% for v in vectors %}acc{{ row }}_{{ v }} = 0{{ ", " if not loop.last }}{% endfor %};
{% endfor %}
#pragma unroll 1
for (int k = 0; k < depth; k += CHUNK, a += (MR - 1) * CHUNK) {
    #pragma unroll 4
    for (int i = 0; i < CHUNK; i++, a++, b += NR_VECTORS) {
{% for _ in range(prefetches_per_step) %}
        PREFETCH(prefetch);
        prefetch += prefetch_step;
{% endfor %}
{% for row in rows %}{% for v in vectors %}
        acc{{ row }}_{{ v }} += (vector)(a[{{ row }} * CHUNK]) * b[{{ v }}];
{% endfor %}{% endfor %}
{% if needs_compiler_barrier %}
        // Keeps the compiler from hoisting the next step's loads, which would spill accumulators.
        __asm__ volatile("" ::: "memory");
{% endif %}
    }
}
if (!is_first_block) {
{% for row in rows %}{% for v in vectors %}
    acc{{ row }}_{{ v }} += products[{{ row }} * NR_VECTORS + {{ v }}];
{% endfor %}{% endfor %}
}
{% for row in rows %}{% for v in vectors %}
products[{{ row }} * NR_VECTORS + {{ v }}] = acc{{ row }}_{{ v }};
{% endfor %}{% endfor %}
{% endmacro %}

{% macro define_multiply_panel(space) %}
// The first k block overwrites the products, and later ones add to them. Between them, the row
// blocks prefetch the next panel.
NOINLINE void multiply_panel(const RowBlocks *blocks, const acc_t *inputs,
        {{ space }} const unaligned_vector *panel, vector *products, const int depth,
        const bool is_first_block) {
{% if prefetches_per_step %}
    size_t prefetch = (size_t)(panel + {{ prefetch_distance }} * NR_VECTORS);
    const size_t prefetch_step = blocks->prefetch_step;
{% endif %}
    for (int block = 0; block < blocks->count; block++) {
        const int row_count = count_rows(blocks, block);
        const acc_t *a = inputs + block * MR * KC;
        {{ space }} const unaligned_vector *b = panel;
{% for row_count in range(descriptor.rows, 0, -1) %}
        {{ "else " if not loop.first }}if (row_count == {{ row_count }}) {
            {{ run_microkernel(row_count) | trim | indent(12) }}
        }
{% endfor %}
        products += row_count * NR_VECTORS;
    }
}
{% endmacro %}

{#
Blocked summation, which bounds the rounding error of a long sum. The kernel adds products to the
array `accumulators`, and moves them to the array `totals` at the end of each block. Both arrays
hold `count` values of the type `vector`.
#}

{% macro end_block(count) %}
#pragma unroll
for (int i = 0; i < {{ count }}; i++)
    ((vector *)totals)[i] += ((vector *)accumulators)[i], ((vector *)accumulators)[i] = 0;
{%- endmacro %}

{# After the last block, this leaves the complete results in `accumulators`. #}
{% macro add_totals(count) %}
#pragma unroll
for (int i = 0; i < {{ count }}; i++)
    ((vector *)accumulators)[i] += ((vector *)totals)[i];
{%- endmacro %}

{#
Follows each unrolled product, and ends the block of the accumulator at `subscripts` after every
`block_length` of them. `term_counts` is a dictionary that starts empty.
#}
{% macro count_term(subscripts, term_counts, block_length) %}
{% set _ = term_counts.update({subscripts: term_counts.get(subscripts, 0) + 1}) %}
{% if block_length > 1 and term_counts[subscripts] is divisibleby block_length %}
 totals{{ subscripts }} += accumulators{{ subscripts }}, accumulators{{ subscripts }} = 0;
{%- endif %}
{% endmacro %}

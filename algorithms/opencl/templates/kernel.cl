{#
The base of every contraction kernel. A template extends it with the blocks `functions` and `body`,
in which it may use:

  job                     the sizes, the operation parameters, and pointers job->a, job->b, job->e
  G, M, N, K, PARTS       the extents;  K_BEGIN(part), K_END(part) bound one part of k
  acc_t, a_t, b_t, e_t    the accumulation type and the storage types;  index_t holds any address
  the macros of views.cl (addresses, padding, loads) and epilogue.cl (stores)

Scalar loads and stores are always defined. `load(...)` and `store(...)` define wider ones.
#}
{% import "views.cl" as views with context %}
{% import "epilogue.cl" as epilogue with context %}
{% set code %}
{% for dimension in "gmnk" %}
#define {{ dimension | upper }} {{ scope.format_number(dimension, c.extent(dimension)) }}
{% endfor %}
#define PARTS {{ scope.format_number("parts", c.parts) }}
{% if c.parts > 1 %}
#define K_BEGIN(part) ((index_t)(part) * {{ scope.format_number("k_per_part", k_per_part) }})
#define K_END(part) min(K_BEGIN((part) + 1), (index_t)K)
{% else %}
#define K_BEGIN(part) 0
#define K_END(part) K
{% endif %}

{% block views %}
{{ views.place("a", "gmk") }}
{{ views.load("a", 1) }}
{{ views.place("b", "gnk") }}
{{ views.load("b", 1) }}
{{ views.place("out", "gmn") }}
{{ epilogue.store(1) }}
{% endblock %}
{% block functions %}{% endblock %}

{% if is_single_work_item %}
// Stops Intel's compiler from vectorising across work-items, which gains nothing and can crash it.
__attribute__((vec_type_hint(float8)))
{% endif %}
kernel __attribute__((reqd_work_group_size({{ block | join(", ") }})))
void contract(const Sizes sizes, const Call call,
{% for name in scope.operands %}
              global {{ "const " if name != "e" }}{{ name }}_t *{{ name }}
              {{- ",\n" if not loop.last }}
{%- endfor %}{{ ", global char *scratch" if scratch_bytes }}) {
{% if ptx and resident is defined %}
    asm volatile("/*resident {{ resident }}*/");  // minimum work-groups per multiprocessor
{% endif %}
    const Job job_storage = {sizes, call
        {%- for name in scope.operands %}, {{ name }} + call.{{ name }}{% endfor %}};
    const Job *job = &job_storage;
{% block body %}{% endblock %}
}
{% endset %}
{% if scope.uses_fp64 %}
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
{% endif %}
{% if ptx %}
#define asm __asm__
{% endif %}
#define INLINE static inline __attribute__((always_inline))
{% if is_single_work_item %}
// Without the width, PoCL halves AVX-512's vectors.
#define NOINLINE static __attribute__((noinline, min_vector_width(512)))
{% endif %}

typedef {{ scope.index_type }} index_t;
typedef u{{ scope.index_type }} uindex_t;
typedef {{ c_type(c.accumulation) }} acc_t;
{% for name, view in scope.operands.items() %}
typedef {{ c_type(view.data_type) }} {{ name }}_t;  // {{ view.data_type.name }}
{% endfor %}

// Sizes are fixed for one problem. A Call may change with each launch.
typedef struct {
    index_t {{ (scope.sizes or ["unused"]) | join(", ") | wordwrap(92) | indent(8) }};
} Sizes;
typedef struct {
    long {{ scope.operands | join(", ") }};  // offsets in elements
{% for index, data_type in scope.parameters.items() %}
    {{ c_type(data_type) }} parameter{{ index }};
{% endfor %}
{% if scope.has_call_padding %}
    int padding;  // Mesa 22 omits implicit tail padding from an argument's size.
{% endif %}
} Call;
typedef struct {
    Sizes sizes;
    Call call;
{% for name in scope.operands %}
    global {{ "const " if name != "e" }}{{ name }}_t *{{ name }};
{% endfor %}
} Job;

{{ code }}

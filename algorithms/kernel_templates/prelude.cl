{# What precedes a template's own source. docs/writing-a-template.md lists the public names. #}
{% from "kernel_templates/tensor_access.cl" import define_tensor with context %}
{% from "operations.cl" import define_operation with context %}
{% if has_fp64 %}
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
{% endif %}
{% if ptx %}
#define asm __asm__
{% endif %}
#define INLINE static inline __attribute__((always_inline))
{% for name, value in constants.items() %}
#define {{ name }} {{ value }}
{% endfor %}

typedef {{ index_type }} index_t;
typedef u{{ index_type }} uindex_t;
typedef {{ real }} real;
typedef {{ vector }} realv;
#define LANE_INDICES ((realv)({{ range(lanes | length) | join(", ") }}))

// The values that the problem fixes, and those that may change with each call.
// Mesa 22 omits implicit tail padding from an argument's size.
typedef struct {
{% for name, c_type in size_fields.items() %}
    {{ c_type }} {{ name }};
{% endfor %}
{% if has_sizes_padding %}
    int tail_padding;
{% endif %}
} Sizes;
typedef struct {
{% for tensor in tensors %}
    long {{ tensor.name }}_offset;
{% endfor %}
{% for index, c_type in parameter_types.items() %}
    {{ c_type }} parameter{{ index }};
{% endfor %}
{% if has_call_padding %}
    int tail_padding;
{% endif %}
} Call;
typedef struct {
    Sizes sizes;
    Call call;
{% for tensor in tensors %}
    global {{ tensor.c_type }} *{{ tensor.name }}_data;
{% endfor %}
} Job;

// CPU runtimes compile OpenCL's `prefetch` to nothing. Intel's and PoCL accept clang's builtin,
// which can crash other drivers.
#if !IS_GPU && (defined(__INTEL_LLVM_COMPILER) || defined(__x86_64__) || defined(__aarch64__))
#define prefetch_line(address) __builtin_prefetch((const void *)(size_t)(address))
#define prefetch_line_for_write(address) __builtin_prefetch((const void *)(size_t)(address), 1)
#else
#define prefetch_line(address) ((void)0)
#define prefetch_line_for_write(address) ((void)0)
#endif

// Unlike fmax, it propagates NaN.
#define max_nan(a, b) (((a) > (b)) | ((a) != (a)) ? (a) : (b))
// One instruction on a CPU, for code that tests for NaN separately.
#define max_ordered(a, b) ((a) > (b) ? (a) : (b))
#define sum_nan(a, b) ((a) + (b))
{% for name in "sum", "max" %}

INLINE real {{ name }}_lanes(const realv of{{ lanes | length }}) {
{% set tests_nan_once = name == "max" and lane_halves and not is_gpu %}
{% for c_type, width in lane_halves %}
    const {{ c_type }} of{{ width }} = {{ "max_ordered" if tests_nan_once else name ~ "_nan" -}}
        (of{{ 2 * width }}.lo, of{{ 2 * width }}.hi);
{% endfor %}
{% if tests_nan_once %}
    return any(of{{ lanes | length }} != of{{ lanes | length }}) ? NAN : of1;
{% else %}
    return of1;
{% endif %}
}
{% if tree_strides %}
INLINE real group_{{ name }}_in(local real *scratch, const real value) {
    const uint item = get_local_id(0)
        + get_local_size(0) * (get_local_id(1) + get_local_size(1) * get_local_id(2));
    barrier(CLK_LOCAL_MEM_FENCE);  // The previous reduction's result may still be read.
    scratch[item] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
{% for stride in tree_strides %}
    if (item < {{ stride }} && item + {{ stride }} < {{ group_size }})
        scratch[item] = {{ name }}_nan(scratch[item], scratch[item + {{ stride }}]);
    barrier(CLK_LOCAL_MEM_FENCE);
{% endfor %}
    return scratch[0];
}
#define group_{{ name }}(value) group_{{ name }}_in(group_scratch, value)
{% else %}
#define group_{{ name }}(value) ((real)(value))
{% endif %}
{% endfor %}
{% for tensor in tensors %}

{{ define_tensor(tensor) }}
{% endfor %}
{% for name, code in operations.items() %}

{{ define_operation(name ~ "_operation", code) -}}
#define {{ name }}(value) {{ name }}_operation(job, value)
{% endfor %}

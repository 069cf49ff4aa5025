{#
Inline fp32 functions for CPUs, whose runtimes' own functions are calls that spill every vector
register. None has a branch, and each has at most one division. `benchmarks/fit_polynomials.py`
computes the coefficients.

A bound is written `x > limit ? limit : x`, which is one instruction and propagates NaN.
#}

{# Horner's scheme. The coefficients start with the highest degree. #}
{% macro polynomial(type, x, coefficients) %}
{{ "fma(" * (coefficients | length - 1) }}({{ type }})({{ coefficients[0] }}f)
{%- for coefficient in coefficients[1:] %}, {{ x }}, ({{ type }})({{ coefficient }}f)){% endfor %}
{% endmacro %}

{# Defines inline_exp`width` and the others, unless the source already has them at that width. #}
{% macro define_transcendentals(width) %}
{% set w = format_width(width) %}
{% set real, bits = "float" ~ w, "uint" ~ w %}
#ifndef HAS_TRANSCENDENTALS{{ w }}
#define HAS_TRANSCENDENTALS{{ w }}
// sign * x = n * log(2) + remainder. The low bits of `exponent` hold n + bias.
typedef struct { {{ real }} n, remainder; {{ bits }} exponent; } ReducedArgument{{ w }};

// A caller passes `sign`, since negating a bounded x would turn its maximum into a blend.
INLINE ReducedArgument{{ w }} reduce_argument{{ w }}(const float sign, const {{ real }} x,
                                                     const float bias) {
    const {{ real }} offset = 0x1.8p23f + bias;  // Adding it rounds to an integer.
    const {{ real }} sum = fma(x, ({{ real }})(sign * M_LOG2E_F), offset), n = sum - offset;
    const {{ real }} remainder = sign * fma(n, ({{ real }})(-sign * M_LN2_F), x);
    return (ReducedArgument{{ w }}){n, remainder, as_{{ bits }}(sum)};
}
INLINE {{ real }} make_power_of_two{{ w }}(const {{ bits }} biased_exponent) {
    return as_{{ real }}(biased_exponent << 23);
}
INLINE {{ real }} exp_reduced{{ w }}(const {{ real }} r) {
    return {{ polynomial(real, "r",
        [0.008289581, 0.041898564, 0.1666765, 0.49999145, 0.9999997, 1.0]) }};
}
INLINE {{ real }} expm1_reduced{{ w }}(const {{ real }} r) {
    return fma(r * r, {{ polynomial(real, "r",
        [0.0013870727, 0.008366277, 0.041667435, 0.16666546, 0.49999997]) }}, r);
}
// For |x| < 87.
INLINE {{ real }} expm1_bounded{{ w }}(const {{ real }} x) {
    const ReducedArgument{{ w }} reduced = reduce_argument{{ w }}(1, x, 127);
    const {{ real }} scale = make_power_of_two{{ w }}(reduced.exponent);
    return fma(expm1_reduced{{ w }}(reduced.remainder), scale, scale - 1);
}
INLINE {{ real }} bound_magnitude{{ w }}(const {{ real }} x, const {{ real }} limit) {
    const {{ real }} magnitude = fabs(x);
    return magnitude > limit ? limit : magnitude;
}
INLINE {{ real }} bound_range{{ w }}(const {{ real }} x, const {{ real }} low,
                                 const {{ real }} high) {
    const {{ real }} lower_bounded = x < low ? low : x;
    return lower_bounded > high ? high : lower_bounded;
}

INLINE {{ real }} inline_exp{{ w }}(const {{ real }} x) {
    const ReducedArgument{{ w }} reduced =
        reduce_argument{{ w }}(1, bound_range{{ w }}(x, -104.0f, 89.0f), 2 * 127);
    // The constant is M_LN2_F - log(2).
    const {{ real }} r = fma(reduced.n, ({{ real }})(1.9046543e-9f), reduced.remainder);
    // Two factors reach the subnormal results, and those just below the overflow threshold.
    const {{ bits }} first_exponent = reduced.exponent >> 1;
    return (expm1_reduced{{ w }}(r) + 1) * make_power_of_two{{ w }}(first_exponent)
        * make_power_of_two{{ w }}(reduced.exponent - first_exponent);
}
// 1 + exp(-x), which is infinite for x < -88.37.
INLINE {{ real }} inline_sigmoid_denominator{{ w }}(const {{ real }} x) {
    const ReducedArgument{{ w }} reduced =
        reduce_argument{{ w }}(-1, bound_range{{ w }}(x, -89.0f, 32.0f), 127);
    return fma(exp_reduced{{ w }}(reduced.remainder), make_power_of_two{{ w }}(reduced.exponent),
               ({{ real }})(1));
}
INLINE {{ real }} inline_tanh{{ w }}(const {{ real }} x) {
    const {{ real }} numerator = expm1_bounded{{ w }}(2 * bound_magnitude{{ w }}(x, 10.0f));
    return copysign(numerator / (numerator + 2), x);
}
INLINE {{ real }} inline_erf{{ w }}(const {{ real }} x) {
    const {{ real }} a = bound_magnitude{{ w }}(x, 4.0f);
    const {{ real }} log_erfc = a * {{ polynomial(real, "a", [-3.481962e-05, 0.00034351376,
        -0.001161454, -0.0003092205, 0.019379932, -0.10282924, -0.63661516, -1.1283792]) }};
    return copysign(expm1_bounded{{ w }}(log_erfc), x);
}
INLINE {{ real }} inline_gelu{{ w }}(const {{ real }} x) {
    // The logarithm of erfc(a / sqrt(2)), fitted for a < 6. Beyond, it decreases to -infinity.
    const {{ real }} a = fabs(x), lowest = -87.5f;
    const {{ real }} log_erfc = a * {{ polynomial(real, "a", [-9.908524e-07, 1.6342057e-05,
        -8.130989e-05, -0.00019806156, 0.005012936, -0.03645514, -0.3182813, -0.7978868]) }};
    // The bias halves the power of two, which is 0 at the bound.
    const ReducedArgument{{ w }} reduced =
        reduce_argument{{ w }}(1, log_erfc < lowest ? lowest : log_erfc, 126);
    const {{ real }} tail =
        exp_reduced{{ w }}(reduced.remainder) * make_power_of_two{{ w }}(reduced.exponent);
    return x * (as_int{{ w }}(x) < 0 ? tail : 1 - tail);
}
#endif
{% endmacro %}

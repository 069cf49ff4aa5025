{#
Conversions between storage types and arithmetic types, at any vector width. `conversion` is a
Conversion, and the source must already define INLINE. No Contraction is needed. With `ptx`,
NVIDIA's instructions convert 16-bit floating-point values in pairs.
#}

{% macro lanes(width) %}{{ format_width(width) }}{% endmacro %}

{% macro lane(value, index, width) %}{{ format_lane(value, index, width) }}{% endmacro %}

{# Defines `name`, which converts stored bits to the value type. #}
{% macro widen(name, conversion) %}
{% set w, width, real = conversion.suffix, conversion.width, conversion.value_c_type %}
{% set float8, pair_count = conversion.float8, conversion.pair_count %}
INLINE {{ real }} {{ name }}(const {{ conversion.stored_c_type }} bits) {
{% if conversion.is_native %}
    return convert_{{ real }}(bits);
{% elif float8 %}
    const uint{{ w }} code = convert_uint{{ w }}(bits), magnitude = code & 0x7Fu;
    uint{{ w }} widened = (magnitude << {{ float8.dropped_bits }})
        + ({{ float8.bias_difference }}u << 23);
    const float{{ w }} subnormal =
        convert_float{{ w }}(magnitude) * 0x1p-{{ float8.subnormal_shift }}f;
    widened = magnitude < {{ float8.min_normal_code }}u ? as_uint{{ w }}(subnormal) : widened;
    widened = magnitude >= {{ float8.overflow_code }} ? widened | 0x7F800000u : widened;
    return convert_{{ real }}(as_float{{ w }}(widened | (code & 0x80u) << 24));
{% elif conversion.data_type.name == "bf16" %}
    return convert_{{ real }}(as_float{{ w }}(convert_uint{{ w }}(bits) << 16));
{% elif ptx %}
    float{{ w }} value;
{% for low, high in conversion.pair_lanes %}
    { float low, high;
      asm("{.reg .f16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h;}"
          : "=f"(low), "=f"(high)
          : "r"(as_uint{{ lanes(pair_count) }}{{ lane("(bits)", loop.index0, pair_count) }}));
      {{ lane("value", low, width) }} = low; {{ lane("value", high, width) }} = high; }
{% else %}
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
{% endfor %}
    return convert_{{ real }}(value);
{% else %}
    return convert_{{ real }}(vload_half{{ w }}(0, (const half *)&bits));
{% endif %}
}
{% endmacro %}

{# Defines `name`, which converts the value type to stored bits. It rounds once, to nearest even. #}
{% macro narrow(name, conversion) %}
{% set w, width, stored = conversion.suffix, conversion.width, conversion.stored_c_type %}
{% set float8, pair_count = conversion.float8, conversion.pair_count %}
INLINE {{ stored }} {{ name }}(const {{ conversion.value_c_type }} value) {
{% if conversion.is_native %}
    return convert_{{ stored }}{{ conversion.narrowing_mode }}(value);
{% else %}
{% if conversion.value_type.name == "fp64" %}
    // Rounding to odd first avoids a double rounding error.
    const float{{ w }} truncated = convert_float{{ w }}_rtz(value);
    const uint{{ w }} bits = as_uint{{ w }}(truncated)
        | (convert_uint{{ w }}(convert_double{{ w }}(truncated) != value) & 1u);
{% else %}
    const uint{{ w }} bits = as_uint{{ w }}(value);
{% endif %}
{% if float8 %}
    const uint{{ w }} magnitude = bits & 0x7FFFFFFFu;
    uint{{ w }} code = (magnitude + {{ float8.rounding_increment }}u
        + (magnitude >> {{ float8.dropped_bits }} & 1u)) >> {{ float8.dropped_bits }};
    code = min(code - ({{ float8.bias_difference }}u << {{ float8.mantissa_bits }}),
               (uint{{ w }})({{ float8.overflow_code }}));
    const uint{{ w }} subnormal = convert_uint{{ w }}_sat_rte(
        as_float{{ w }}(magnitude) * 0x1p{{ float8.subnormal_shift }}f);
    code = magnitude < ({{ float8.min_normal_exponent }}u << 23) ? subnormal : code;
    code = magnitude > 0x7F800000u ? (uint{{ w }})(0x7F) : code;
    return convert_{{ stored }}(code | (bits >> 24 & 0x80u));
{% elif ptx and pair_count %}
    uint{{ lanes(pair_count) }} pairs;
{% for low, high in conversion.pair_lanes %}
    { uint pair;
      asm("cvt.rn.{{ conversion.ptx_type }}x2.f32 %0, %1, %2;" : "=r"(pair)
          : "f"(as_float({{ lane("bits", high, width) }})),
            "f"(as_float({{ lane("bits", low, width) }})));
      {{ lane("pairs", loop.index0, pair_count) }} = pair; }
{% endfor %}
    return as_{{ stored }}(pairs);
{% elif conversion.data_type.name == "bf16" %}
    const uint{{ w }} rounded = (bits + 0x7FFFu + (bits >> 16 & 1u)) >> 16;
    return convert_{{ stored }}(
        (bits & 0x7FFFFFFFu) > 0x7F800000u ? (uint{{ w }})(0x7FC0) : rounded);
{% else %}
    {{ stored }} stored;
    vstore_half{{ w }}_rte(as_float{{ w }}(bits), 0, (half *)&stored);
    return stored;
{% endif %}
{% endif %}
}
{% endmacro %}

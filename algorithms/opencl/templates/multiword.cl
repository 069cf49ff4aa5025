{#
Defines `add_partial_sums`, the exact total of one output's integer partial results. `multiword` is
a MultiwordSum. Each pair of limbs has K parts in the workspace.
#}
// Digits have 16 bits. The last also holds the sign and the carries.
#define DIGITS {{ multiword.digit_count }}

INLINE acc_t add_partial_sums(const Job *job, const index_t output, const index_t output_count) {
    global const a_t *partial_sum = job->a + output;
    long digits[DIGITS] = {0};
{% for first_digit in multiword.first_digits %}
    for (index_t part = 0; part < K; part++, partial_sum += output_count) {
        const long value = *partial_sum;
{% for digit, shift in multiword.get_digit_shifts(first_digit) %}
        digits[{{ digit }}] += value >> {{ shift }}{{ " & 0xFFFF" if not loop.last }};
{% endfor %}
    }
{% endfor %}
    for (int i = 0; i < DIGITS - 1; i++) digits[i + 1] += digits[i] >> 16;

    // Bytes that do not fit are rounded to odd, so that the final rounding is the only one.
    const long limit = 1L << {{ multiword.limit_exponent }};
    long total = digits[DIGITS - 1];
    int exponent = 0;
    for (int i = 2 * DIGITS - 3; i >= 0; i--) {
        const long byte = digits[i / 2] >> i % 2 * 8 & 0xFF;
        if (-limit <= total && total < limit) total = total * 256 + byte;
        else total |= byte != 0, exponent += 8;
    }
{% if c.accumulation.is_integer %}
    return exponent ? (total < 0 ? LONG_MIN : LONG_MAX) : total;
{% else %}
    return ldexp(convert_{{ c_type(c.accumulation) }}(total), exponent);
{% endif %}
}

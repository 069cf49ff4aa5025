{# Builds the row pointers through which the microkernel reads a. See indirect_access.py. #}
{% set windows = range(c.a.windows | length) %}
#define MAX_SEGMENTS (KC / {{ indirect.min_segment_length }} + 2)
#define A_K_STRIDE {{ scope.format_step("a", "at", inner_k_axis.name) }}
#define A_M_STRIDE {{ scope.format_step("a", "at", a_inner_m_axis.name) }}

// A range of a k block, over which each of the MR row pointers advances by A_K_STRIDE.
typedef struct { int k, length; global const a_t *rows[MR]; } KSegment;

// The segments of one register block. Later blocks of the same run add a multiple of A_M_STRIDE.
typedef struct { int segment_count; KSegment segments[MAX_SEGMENTS]; } IndirectRows;

// A division of a k block. Range i is [bounds[i], bounds[i + 1]), and offsets[i] is its start in a.
typedef struct { int count, bounds[MAX_SEGMENTS + 1]; a_place offsets[MAX_SEGMENTS]; } KPartition;

typedef struct {
    KPartition longest;  // for rows that touch no padding
{% if indirect.tap_length %}
    KPartition by_tap;
{% elif indirect.copies_padded_rows %}
    a_place offsets[KC];  // of each k index
{% endif %}
    bool must_multiply_padding;
} KPartitions;

// Divides the k block [k0, k0 + depth) at the multiples of length.
INLINE void partition_at_multiples(const Job *job, KPartition *partition, const index_t k0,
                                   const int depth, const index_t length) {
    partition->count = partition->bounds[0] = 0;
    for (int k = 0; k < depth; partition->bounds[++partition->count] = k) {
        partition->offsets[partition->count] = a_k(job, k0 + k);
        k += min(length - (k0 + k) % length, (index_t)(depth - k));
    }
}

{% if checks_b_is_finite and not is_b_prepacked %}
// Padding may be skipped only if b is finite, since zero times an infinity or a NaN is NaN.
INLINE bool is_block_finite(const vector *b_block, const int depth, const int columns) {
    vector zero_products[4] = {0};
    for (int v = 0; v * WIDTH < columns; v++)
        for (int k = 0; k < depth / K_PER_LANE; k += 4)
            #pragma unroll
            for (int i = 0; i < 4; i++) {
                const vector b = b_block[B_PACKED_INDEX(min(k + i, depth / K_PER_LANE - 1), v)];
{% if is_paired %}
                zero_products[i] += 0 * WIDEN_EVEN(b) + 0 * WIDEN_ODD(b);
{% else %}
                zero_products[i] += 0 * b;
{% endif %}
            }
    return !any(isnan(zero_products[0] + zero_products[1] + zero_products[2] + zero_products[3]));
}

{% endif %}
INLINE void partition_k_block(const Job *job, KPartitions *partitions, const index_t k0,
                              const int depth) {
    partition_at_multiples(job, &partitions->longest, k0, depth,
        {{ scope.format_number("max_segment_length", indirect.max_segment_length) }});
{% if indirect.tap_length %}
    partition_at_multiples(job, &partitions->by_tap, k0, depth, {{ indirect.tap_length }});
{% elif indirect.copies_padded_rows %}
    for (int k = 0; k < depth; k++) partitions->offsets[k] = a_k(job, k0 + k);
{% endif %}
}

// Whether no k index is padding in the rows whose window coordinates lie between low and high.
INLINE bool is_interior(const Job *job, a_place low, a_place high) {
{% for min_offset, max_offset in a_window_offsets %}
{% set w = loop.index0 %}
    low.w{{ w }} += {{ scope.format_number("a_min_offset%d" % w, min_offset) }};
    high.w{{ w }} += {{ scope.format_number("a_max_offset%d" % w, max_offset) }};
{% endfor %}
    return BOTH_INSIDE(a, low, high);
}

// The number of rows from m on that are A_M_STRIDE apart, up to max_count.
INLINE int count_linear_rows(const Job *job, const index_t m, const int max_count) {
{% if has_linear_rows %}
    return max_count;
{% else %}
{% set outer_index = scope.format_quotient("m", "a_inner_m", a_inner_m_axis.extent) %}
    const index_t axis_extent = {{ scope.format_number("a_inner_m", a_inner_m_axis.extent) }};
    return min((index_t)max_count, (index_t)(({{ outer_index }}) + 1) * axis_extent - m);
{% endif %}
}

// Finds the positions of the rows from m on, and the bounds low and high of their window
// coordinates. The rows past row_count repeat the last one.
INLINE void locate_rows(const Job *job, const a_place origin, const index_t m, const int row_count,
                        a_place *rows, a_place *low, a_place *high) {
    *low = *high = rows[0] = a_add(origin, a_m(job, m));
    if (count_linear_rows(job, m, row_count) >= MR) {
        #pragma unroll
        for (int r = 1; r < MR; r++) rows[r] = a_along_m(job, rows[0], r);
    } else {
        #pragma unroll
        for (int r = 1; r < MR; r++) rows[r] = a_add(origin, a_m(job, m + min(r, row_count - 1)));
    }
{% for w in windows %}
    #pragma unroll
    for (int r = 1; r < MR; r++) {
        low->w{{ w }} = min(low->w{{ w }}, rows[r].w{{ w }});
        high->w{{ w }} = max(high->w{{ w }}, rows[r].w{{ w }});
    }
{% endfor %}
}

// The number of rows in the run that starts with an interior register block at first, in row m.
INLINE int count_run_rows(const Job *job, const a_place first, const index_t m,
                          const int row_count) {
    int count = max(count_linear_rows(job, m, row_count) / MR, 1) * MR;
    for (; count > MR; count -= MR) {
        const a_place last = a_along_m(job, first, count - 1);
        if (is_interior(job, last, last)) break;
    }
    return count;
}

{% if indirect.copies_padded_rows %}
// Copies each row that touches padding to its part of buffer, and points its segments there.
INLINE void copy_padded_rows(const Job *job, const KPartitions *partitions, const a_place *rows,
                             global a_t *buffer, KSegment *segments) {
    const int segment_count = partitions->longest.count;
    const int depth = partitions->longest.bounds[segment_count];
    #pragma unroll 1
    for (int r = 0; r < MR; r++, buffer += {{ scratch_length }} / MR) {
        if (is_interior(job, rows[r], rows[r])) continue;
        for (int k = 0; k < depth; k++) {
            const a_place position = a_add(rows[r], partitions->offsets[k]);
            buffer[k] = a_inside(job, position) ? job->a[position.at] : 0;
        }
        for (int i = 0; i < segment_count; i++) segments[i].rows[r] = buffer + segments[i].k;
    }
}

{% endif %}
{# Points row r of the current segment at a, or at the zero buffer where it is padding. #}
{% macro set_guarded_pointer(k_offset) %}
const a_place position = a_add(rows[r], {{ k_offset }});
segments[segment_count].rows[r] = a_inside(job, position) ? job->a + position.at : padding;
is_needed |= a_inside(job, position);
{%- endmacro %}
// Writes the segments of the register block that starts at row m, of the row_count rows that are
// left. A segment that is padding in every row is omitted, unless must_multiply_padding. Returns
// the number of rows in the run: the register blocks that can use these segments.
INLINE int find_segments(const Job *job, const KPartitions *partitions, const a_place origin,
                         const index_t m, const int row_count, global a_t *padding,
                         IndirectRows *result) {
    a_place rows[MR], low, high;
    locate_rows(job, origin, m, row_count, rows, &low, &high);
    const bool is_block_interior = is_interior(job, low, high);
    KSegment *segments = result->segments;
    int segment_count = 0;
{% if indirect.is_contiguous %}
{% if indirect.tap_length %}
    const KPartition *partition = is_block_interior ? &partitions->longest : &partitions->by_tap;
{% else %}
    const KPartition *partition = &partitions->longest;
{% endif %}
    for (int i = 0; i < partition->count; i++) {
        const a_place offset = partition->offsets[i];
        segments[segment_count].k = partition->bounds[i];
        segments[segment_count].length = partition->bounds[i + 1] - partition->bounds[i];
{% if indirect.tap_length %}
        if (!is_block_interior && !BOTH_INSIDE(a, a_add(low, offset), a_add(high, offset))) {
            bool is_needed = partitions->must_multiply_padding;
            #pragma unroll
            for (int r = 0; r < MR; r++) {
                {{ set_guarded_pointer("offset") | indent(16) }}
            }
            segment_count += is_needed;
            continue;
        }
{% endif %}
        #pragma unroll
        for (int r = 0; r < MR; r++)
            segments[segment_count].rows[r] = job->a + (rows[r].at + offset.at);
        segment_count++;
    }
{% if indirect.copies_padded_rows %}
    if (!is_block_interior) copy_padded_rows(job, partitions, rows, padding, segments);
{% endif %}
{% else %}
    // Where any row touches padding, each k index is a segment of its own.
#define K_OFFSET(k) a_along_k(job, partitions->longest.offsets[i], (k) - begin)
#define IS_INTERIOR(k) BOTH_INSIDE(a, a_add(low, K_OFFSET(k)), a_add(high, K_OFFSET(k)))
    for (int i = 0; i < partitions->longest.count; i++) {
        const int begin = partitions->longest.bounds[i];
        for (int k = begin, end; k < partitions->longest.bounds[i + 1]; k = end) {
            const bool is_k_interior = IS_INTERIOR(k);
            end = is_k_interior ? partitions->longest.bounds[i + 1] : k + 1;
            while (is_k_interior && !IS_INTERIOR(end - 1)) end--;
            bool is_needed = is_k_interior | partitions->must_multiply_padding;
            segments[segment_count].k = k;
            segments[segment_count].length = end - k;
            if (is_k_interior)
                for (int r = 0; r < MR; r++)
                    segments[segment_count].rows[r] = job->a + rows[r].at + K_OFFSET(k).at;
            // If all rows have the same window coordinates, they are all padding here.
            else if ({% for w in windows %}low.w{{ w }} < high.w{{ w }} || {% endfor %}is_needed)
                for (int r = 0; r < MR; r++) {
                    {{ set_guarded_pointer("K_OFFSET(k)") | indent(20) }}
                }
            segment_count += is_needed;
        }
    }
{% endif %}
    result->segment_count = segment_count;
    return is_block_interior ? count_run_rows(job, rows[0], m, row_count) : MR;
}

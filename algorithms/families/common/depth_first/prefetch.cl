// A queue of the memory that the next loads and stores will touch. The arithmetic loops prefetch
// a few entries at a time, because a burst of prefetches stalls as long as the accesses would.
#ifdef HAS_Y

#define NOINLINE static __attribute__((noinline, min_vector_width(512)))
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))

#define LINE_BYTES 64
#define LINE_VECTORS (LINE_BYTES / (int)sizeof(realv))
#define ENTRY_BYTES (2 * LINE_BYTES)
#define QUEUE_CAPACITY 2048

// The first `write_count` entries will be written.
typedef struct {
    int next, write_count, count;
    size_t addresses[QUEUE_CAPACITY];
} PrefetchQueue;

// What exceeds the capacity is dropped, and so are rows that all have one address.
NOINLINE void enqueue_ranges(PrefetchQueue *queue, size_t address, const size_t stride,
                             int range_count, size_t byte_count) {
    if (stride == byte_count) byte_count *= range_count, range_count = 1;
    int count = queue->count;
    NO_UNROLL for (int i = 0; stride && i < range_count; i++, address += stride)
        NO_UNROLL for (size_t offset = 0; offset < byte_count; offset += ENTRY_BYTES)
            if (count < QUEUE_CAPACITY) queue->addresses[count++] = address + offset;
    queue->count = count;
}

#define ENQUEUE_ROWS(tensor, row, row_count, channel, channel_count) { \
    const size_t address = (size_t)tensor##_address(job, row, channel); \
    enqueue_ranges(&queue, address, (size_t)tensor##_address(job, (row) + 1, channel) - address, \
                   row_count, (channel_count) * sizeof(*tensor##_address(job, 0, 0))); \
}

// A caller takes about one entry for each 40 cycles of its arithmetic, which is DRAM's rate.
INLINE void prefetch_entries(PrefetchQueue *queue, const int entry_count) {
    const int end = min(queue->next + entry_count, queue->count);
    NO_UNROLL for (; queue->next < end; queue->next++) {
        const size_t address = queue->addresses[queue->next];
        if (queue->next < queue->write_count)
            prefetch_line_for_write(address), prefetch_line_for_write(address + LINE_BYTES);
        else
            prefetch_line(address), prefetch_line(address + LINE_BYTES);
    }
}

#endif

// AVX-512's vpdpbusd. Each 32-bit lane of u holds four uint8 values, and that of s four int8 values.
// Their four products are added to that lane of accumulators, which wraps around.
#if defined(__x86_64__)
static inline int16 dot_bytes(int16 accumulators, const int16 u, const int16 s) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(accumulators) : "v"(u), "v"(s));
    return accumulators;
}
#else
// Intel's compiler rejects vector operands in inline assembly, but accepts the LLVM intrinsic.
typedef char charx64 __attribute__((vector_size(64)));
int16 dpbusd(int16, charx64, charx64) __asm__("llvm.x86.avx512.vpdpbusd.512");
#define dot_bytes(accumulators, u, s) \
    dpbusd(accumulators, __builtin_astype(u, charx64), __builtin_astype(s, charx64))
#endif

// AVX-512's vdpbf16ps. Each 32-bit lane of a and b holds two bf16 values, and their two products
// are added to that lane of accumulators.
#if defined(__x86_64__)
static inline float16 dot_pairs(float16 accumulators, const float16 a, const float16 b) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(accumulators) : "v"(a), "v"(b));
    return accumulators;
}
#else
// Intel's compiler rejects vector operands in inline assembly, but accepts the LLVM intrinsic.
typedef __bf16 bf16x32 __attribute__((vector_size(64)));
float16 dpbf16ps(float16, bf16x32, bf16x32) __asm__("llvm.x86.avx512bf16.dpbf16ps.512");
#define dot_pairs(accumulators, a, b) \
    dpbf16ps(accumulators, __builtin_astype(a, bf16x32), __builtin_astype(b, bf16x32))
#endif

// One matrix product for all kernels: sums[64 x N] += a[64 x 16] b[16 x N], by a group of four warps, with `a` in
// registers and `b` in shared memory. Hopper (sm_90a) uses wgmma; Ampere and all others use mma.sync.
//
// Both keep registers alike. A warp has 16 rows, and quad q holds rows q (r = 0) and q + 8 (r = 1). Of each block n
// of 8 columns, lane t of the quad holds columns 2t and 2t + 1: as word 2n + r of `a`, or as sums 4n + 2r and the next.
#pragma once

#include "numbers.cuh"

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
#define PARAFOLD_WGMMA 1
#else
#define PARAFOLD_WGMMA 0
#endif

namespace parafold {

constexpr int kGroupThreads = 128;
constexpr int kGroupRows = 64;

// A layout of `b` has:
//   kTransposed             whether 16 contiguous bytes run along N, not along K
//   kEndsInOnes             whether the last 8 columns are all ones, which only wgmma reads from memory
//   offset(k, n, row)       the byte offset of one such run, in the 8 x 8 block (k, n)
//   kLeadingStride, kStride, kSwizzle   the fields of a wgmma descriptor, in bytes

// A place in shared memory, in the unit that wgmma counts in.
struct Matrix {
  uint32_t sixteenths;

  static PARAFOLD_INLINE Matrix at(const void* pointer) { return {shared_address(pointer) / 16}; }
  PARAFOLD_INLINE Matrix next(uint32_t count, uint32_t bytes) const { return {sixteenths + count * (bytes / 16)}; }
  PARAFOLD_INLINE uint32_t address() const { return 16 * sixteenths; }
};

template <bool kTransposed>
PARAFOLD_INLINE void load_four_blocks(uint32_t* words, uint32_t address) {
#define PARAFOLD_LDMATRIX(suffix)                                                           \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" suffix ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])             \
               : "r"(address)                                                               \
               : "memory")
  if constexpr (kTransposed) {
    PARAFOLD_LDMATRIX(".trans");
  } else {
    PARAFOLD_LDMATRIX("");
  }
#undef PARAFOLD_LDMATRIX
}

// Ties registers to this point of the program, since the compiler does not know that wgmma is asynchronous.
template <int kCount>
PARAFOLD_INLINE void pin(float (&sums)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

template <int kCount>
PARAFOLD_INLINE void pin(uint32_t (&words)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+r"(words[i])::"memory");
}

// sums[16 x 8] = a[16 x 8] b[8 x 8] + c[16 x 8], by one warp and all in registers.
template <class T>
PARAFOLD_INLINE void multiply_half_block(float* sums, const uint32_t* a, uint32_t b, const float* c) {
#define PARAFOLD_MMA(types)                                                 \
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32." types                \
               ".f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%7, %8, %9, %10};"  \
               : "=f"(sums[0]), "=f"(sums[1]), "=f"(sums[2]), "=f"(sums[3]) \
               : "r"(a[0]), "r"(a[1]), "r"(b), "f"(c[0]), "f"(c[1]), "f"(c[2]), "f"(c[3]))
  if constexpr (T::kIsHalf) {
    PARAFOLD_MMA("f16.f16");
  } else {
    PARAFOLD_MMA("bf16.bf16");
  }
#undef PARAFOLD_MMA
}

#if PARAFOLD_WGMMA

// By a whole warp group.
template <int kCount>
PARAFOLD_INLINE void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}
template <int kCount>
PARAFOLD_INLINE void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

// After ordinary stores to shared memory that wgmma or the copy engine will read, and before the barrier.
PARAFOLD_INLINE void publish_to_tensor_cores() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Pin the operands, begin, multiply any number of times, and finish.
PARAFOLD_INLINE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
PARAFOLD_INLINE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
PARAFOLD_INLINE void wait_for_products() { asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory"); }

#define PARAFOLD_SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define PARAFOLD_SUMS_8(i) PARAFOLD_SUMS_4(i), PARAFOLD_SUMS_4(i + 4)
#define PARAFOLD_SUMS_16(i) PARAFOLD_SUMS_8(i), PARAFOLD_SUMS_8(i + 8)
#define PARAFOLD_32_OPERANDS                                                                              \
  "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, " \
  "%22, %23, %24, %25, %26, %27, %28, %29, %30, %31}"
#define PARAFOLD_WGMMA_OF(types, shape, operands, ...)                              \
  asm volatile("wgmma.mma_async.sync.aligned." shape ".f32." types " " operands ";" \
               : __VA_ARGS__                                                        \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor), "n"(int{Layout::kTransposed}))
#define PARAFOLD_WGMMA_SHAPE(...)                \
  if constexpr (T::kIsHalf) {                    \
    PARAFOLD_WGMMA_OF("f16.f16", __VA_ARGS__);   \
  } else {                                       \
    PARAFOLD_WGMMA_OF("bf16.bf16", __VA_ARGS__); \
  }

template <class Layout>
PARAFOLD_INLINE uint64_t describe(Matrix matrix, int step) {
  constexpr uint64_t kHigh = uint64_t{Layout::kStride / 16} << 32 | uint64_t{Layout::kSwizzle} << 62;
  return kHigh | (matrix.sixteenths + Layout::offset(2 * step, 0, 0) / 16 + (Layout::kLeadingStride / 16 << 16));
}

// `step` counts along K in sixteens.
template <class T, class Layout, int kCount>
PARAFOLD_INLINE void multiply(float (&sums)[kCount], const uint32_t* a, Matrix b, int step) {
  const uint64_t descriptor = describe<Layout>(b, step);
  if constexpr (kCount == 8) {
    PARAFOLD_WGMMA_SHAPE("m64n16k16", "{%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9, %10, %11}, %12, 1, 1, 1, %13",
                         PARAFOLD_SUMS_8(0))
  } else if constexpr (kCount == 12) {
    PARAFOLD_WGMMA_SHAPE("m64n24k16",
                         "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11}, {%12, %13, %14, %15}, %16, 1, 1, 1, %17",
                         PARAFOLD_SUMS_8(0), PARAFOLD_SUMS_4(8))
  } else if constexpr (kCount == 20) {
    PARAFOLD_WGMMA_SHAPE("m64n40k16",
                         "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19}, "
                         "{%20, %21, %22, %23}, %24, 1, 1, 1, %25",
                         PARAFOLD_SUMS_16(0), PARAFOLD_SUMS_4(16))
  } else {
    static_assert(kCount == 32);
    PARAFOLD_WGMMA_SHAPE("m64n64k16", PARAFOLD_32_OPERANDS ", {%32, %33, %34, %35}, %36, 1, 1, 1, %37",
                         PARAFOLD_SUMS_16(0), PARAFOLD_SUMS_16(16))
  }
}

// With the group's `a` in shared memory too, in the same layout as `b`.
template <class T, class Layout>
PARAFOLD_INLINE void multiply_shared(float (&sums)[32], Matrix a, Matrix b, int step) {
#define PARAFOLD_WGMMA_SHARED(types)                                                        \
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." types " " PARAFOLD_32_OPERANDS \
               ", %32, %33, 1, 1, 1, 0, 0;"                                                 \
               : PARAFOLD_SUMS_16(0), PARAFOLD_SUMS_16(16)                                  \
               : "l"(describe<Layout>(a, step)), "l"(describe<Layout>(b, step)))
  if constexpr (T::kIsHalf) {
    PARAFOLD_WGMMA_SHARED("f16.f16");
  } else {
    PARAFOLD_WGMMA_SHARED("bf16.bf16");
  }
}

#else

template <int kCount>
PARAFOLD_INLINE void give_up_registers() {}
template <int kCount>
PARAFOLD_INLINE void take_registers() {}
PARAFOLD_INLINE void publish_to_tensor_cores() {}
PARAFOLD_INLINE void begin_products() {}
PARAFOLD_INLINE void commit_products() {}
PARAFOLD_INLINE void wait_for_products() {}

template <class T, class Layout>
__device__ void multiply_shared(float (&sums)[32], Matrix a, Matrix b, int step);  // only wgmma has it

// sums[16 x 8] += a[16 x 16] b[16 x 8], by one warp and all in registers.
template <class T>
PARAFOLD_INLINE void multiply_block(float* sums, const uint32_t* a, const uint32_t* b) {
#define PARAFOLD_MMA(types)                                             \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." types                    \
      ".f32 "                                                           \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])      \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (T::kIsHalf) {
    PARAFOLD_MMA("f16.f16");
  } else {
    PARAFOLD_MMA("bf16.bf16");
  }
#undef PARAFOLD_MMA
}

template <class T, class Layout, int kCount>
PARAFOLD_INLINE void multiply(float (&sums)[kCount], const uint32_t* a, Matrix b, int step) {
  constexpr int kBlocks = kCount / 4 - Layout::kEndsInOnes;
  const uint32_t ones[2] = {T::kOnes, T::kOnes};
  if constexpr (Layout::kEndsInOnes) multiply_block<T>(sums + 4 * kBlocks, a, ones);
#pragma unroll
  for (int n = 0; n < kBlocks; n += 2) {
    uint32_t words[4];
    const int block = kBlocks > 1 ? n + lane() / 16 : 0;
    load_four_blocks<Layout::kTransposed>(words,
                                          b.address() + Layout::offset(2 * step + lane() / 8 % 2, block, lane() % 8));
    multiply_block<T>(sums + 4 * n, a, words);
    if constexpr (kBlocks > 1) multiply_block<T>(sums + 4 * n + 4, a, words + 2);
  }
}

#endif

template <class... Sums>
PARAFOLD_INLINE void finish_products(Sums&... sums) {
  commit_products();
  wait_for_products();
  (pin(sums), ...);
}

}  // namespace parafold

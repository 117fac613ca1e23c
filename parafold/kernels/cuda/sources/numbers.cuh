// The two 16-bit number types, as pairs in a register, and the few instructions that plain C++ does not reach.
#pragma once

#include <cstdint>

#define PARAFOLD_INLINE __device__ __forceinline__

namespace parafold {

constexpr unsigned kAllLanes = 0xffffffffu;

struct Bfloat16 {
  static constexpr bool kIsHalf = false;
  static constexpr uint32_t kOnes = 0x3f803f80;

  static PARAFOLD_INLINE uint32_t pack(float low, float high) {
    uint32_t word;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
  }

  static PARAFOLD_INLINE uint32_t pack_relu(float low, float high) {
    uint32_t word;
    asm("cvt.rn.relu.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
  }

  static PARAFOLD_INLINE float2 unpack(uint32_t word) {
    return {__uint_as_float(word << 16), __uint_as_float(word & 0xffff0000u)};
  }

  // The same, by instructions that differ with `variant` (0 to 3). The assembler would otherwise unpack a word that is
  // used twice only once, and keep it in two registers meanwhile.
  static PARAFOLD_INLINE float2 unpack(uint32_t word, int variant) {
    const uint32_t zeros = 0x44 + variant;
    return {__uint_as_float(__byte_perm(word, 0, 0x1000 | zeros)),
            __uint_as_float(__byte_perm(word, 0, 0x3200 | zeros))};
  }
};

struct Half {
  static constexpr bool kIsHalf = true;
  static constexpr uint32_t kOnes = 0x3c003c00;

  static PARAFOLD_INLINE uint32_t pack(float low, float high) {
    uint32_t word;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
  }

  static PARAFOLD_INLINE float2 unpack(uint32_t word) {
    float2 pair;
    asm("{.reg .f16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high;}"
        : "=f"(pair.x), "=f"(pair.y)
        : "r"(word));
    return pair;
  }
};

PARAFOLD_INLINE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// In one instruction, where the compiler would take two.
PARAFOLD_INLINE uint32_t and_bits(uint32_t bits, float x, float y) {
  asm("lop3.b32 %0, %0, %1, %2, 0x80;" : "+r"(bits) : "r"(__float_as_uint(x)), "r"(__float_as_uint(y)));
  return bits;
}

PARAFOLD_INLINE float fast_reciprocal(float x) {
  float reciprocal;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(x));
  return reciprocal;
}

// Within 3e-4 of the exact value, from one special-function instruction.
PARAFOLD_INLINE float sigmoid(float x) {
  float tanh;
  asm("tanh.approx.f32 %0, %1;" : "=f"(tanh) : "f"(0.5f * x));
  return fmaf(0.5f, tanh, 0.5f);
}

// A quad is four consecutive lanes. Between them they hold whole rows of a matrix.
PARAFOLD_INLINE int lane() { return threadIdx.x % 32; }
PARAFOLD_INLINE int quad() { return lane() / 4; }
PARAFOLD_INLINE int lane_in_quad() { return threadIdx.x % 4; }

// By way of a shuffle, which tells the compiler that the whole warp agrees on it.
PARAFOLD_INLINE int warp() { return __shfl_sync(kAllLanes, threadIdx.x / 32, 0); }

PARAFOLD_INLINE float quad_sum(float x) {
  x += __shfl_xor_sync(kAllLanes, x, 1);
  return x + __shfl_xor_sync(kAllLanes, x, 2);
}

PARAFOLD_INLINE float quad_max(float x) {
  x = fmaxf(x, __shfl_xor_sync(kAllLanes, x, 1));
  return fmaxf(x, __shfl_xor_sync(kAllLanes, x, 2));
}

PARAFOLD_INLINE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// The same value, in a register: the assembler would rather work it out again at every use.
PARAFOLD_INLINE uint32_t pinned(uint32_t value) { return __shfl_sync(kAllLanes, value, lane()); }

PARAFOLD_INLINE void* pinned(void* shared) {
  return __cvta_shared_to_generic(__shfl_sync(kAllLanes, shared_address(shared), 0));
}

PARAFOLD_INLINE void copy_16_bytes_async(uint32_t shared, const void* global) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared), "l"(global) : "memory");
}

PARAFOLD_INLINE void prefetch_to_l2(const void* global) { asm volatile("prefetch.global.L2 [%0];" ::"l"(global)); }

}  // namespace parafold

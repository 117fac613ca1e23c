// The signals of a ring of buffers in shared memory, which all warps of a block read in the same order.
//
// Hopper fills a buffer with its bulk copy engine, and other architectures with one warp's asynchronous copies.
#pragma once

#include "tensor_cores.cuh"

namespace parafold {

// Within `Ring::fill`. Both addresses and the size are multiples of 16.
template <int kBytes>
PARAFOLD_INLINE void copy_bytes(uint32_t destination, const void* source, uint32_t signal) {
#if PARAFOLD_WGMMA
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(destination),
      "l"(source), "n"(kBytes), "r"(signal)
      : "memory");
#else
#pragma unroll 8
  for (int at = 16 * lane(); at < kBytes; at += 16 * 32) {
    copy_16_bytes_async(destination + at, static_cast<const char*>(source) + at);
  }
#endif
}

// Before a warp that has filled buffers leaves the kernel.
PARAFOLD_INLINE void finish_copies() {
  if (!PARAFOLD_WGMMA) asm volatile("cp.async.wait_all;" ::: "memory");
}

// Completes a lap each time that all its arrivals have come.
struct Barrier {
  uint64_t state;

  PARAFOLD_INLINE uint32_t address() const { return shared_address(&state); }

  PARAFOLD_INLINE void initialise(int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address()), "r"(arrivals) : "memory");
  }

  PARAFOLD_INLINE void arrive_if(bool condition) {
    asm volatile(
        "{ .reg .pred arrives; setp.ne.u32 arrives, %1, 0; @arrives mbarrier.arrive.shared.b64 _, [%0]; }" ::"r"(
            address()),
        "r"(int{condition})
        : "memory");
  }

  // By a whole warp.
  PARAFOLD_INLINE void wait(unsigned lap) const {
    asm volatile(
        "{ .reg .pred done; WAIT:"
#if PARAFOLD_WGMMA
        "mbarrier.try_wait.parity.shared.b64 done, [%0], %1;"
#else
        "mbarrier.test_wait.parity.shared.b64 done, [%0], %1;"
#endif
        "vote.sync.all.pred done, done, 0xffffffff; @!done bra.uni WAIT; }" ::"r"(address()),
        "r"(lap % 2)
        : "memory");
  }
};

// A stage is one buffer, and a lap is one use of them all.
template <int kStages>
struct Ring {
  Barrier is_full[kStages];

  // By the first warp, and a barrier before any other uses the ring.
  PARAFOLD_INLINE void initialise() {
    if (threadIdx.x >= kStages) return;
    is_full[threadIdx.x].initialise(PARAFOLD_WGMMA ? 1 : 32);
    publish_to_tensor_cores();
  }

  // By one whole warp. On Hopper one lane runs `copy(signal)`, whose bulk copies must name that signal.
  template <class Copy>
  PARAFOLD_INLINE void fill(unsigned stage, int bytes, Copy copy) {
    const uint32_t signal = is_full[stage].address();
#if PARAFOLD_WGMMA
    if (lane() == 0) {
      asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(signal), "r"(bytes) : "memory");
      copy(signal);
    }
    __syncwarp();
#else
    copy(signal);
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(signal) : "memory");
#endif
  }

  PARAFOLD_INLINE void wait_until_full(unsigned stage, unsigned lap) const { is_full[stage].wait(lap); }
};

}  // namespace parafold

// The signals of a ring of buffers in shared memory, which all warps of a block read in the same order.
//
// The last warp to finish with a buffer refills it, so no warp is set aside to load and none waits for another.
// Hopper fills a buffer with its bulk copy engine, and other architectures with one warp's asynchronous copies.
#pragma once

#include "tensor_cores.cuh"

namespace parafold {

// Positions count the uses of the ring's buffers from the start of the kernel.
template <int kStages>
struct Ring {
  uint64_t is_full[kStages];
  unsigned finished_warps[kStages];

  // By the first warp, and a barrier before any other uses the ring.
  PARAFOLD_INLINE void initialise() {
    if (threadIdx.x >= kStages) return;
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(signal(threadIdx.x)), "n"(PARAFOLD_WGMMA ? 1 : 32));
    finished_warps[threadIdx.x] = 0;
#if PARAFOLD_WGMMA
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
  }

  // By one whole warp. On Hopper one lane runs `copy(signal)`, whose bulk copies must name that signal.
  template <class Copy>
  PARAFOLD_INLINE void fill(unsigned position, int bytes, Copy copy) {
#if PARAFOLD_WGMMA
    if (lane() == 0) {
      asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(signal(position)), "r"(bytes) : "memory");
      copy(signal(position));
    }
    __syncwarp();
#else
    copy(signal(position));
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(signal(position)) : "memory");
#endif
  }

  PARAFOLD_INLINE void wait_until_full(unsigned position) const {
    asm volatile(
        "{ .reg .pred done; WAIT:"
#if PARAFOLD_WGMMA
        "mbarrier.try_wait.parity.shared.b64 done, [%0], %1;"
#else
        "mbarrier.test_wait.parity.shared.b64 done, [%0], %1;"
#endif
        "vote.sync.all.pred done, done, 0xffffffff; @!done bra.uni WAIT; }" ::"r"(signal(position)),
        "r"(position / kStages % 2)
        : "memory");
  }

  // By a whole warp, once it has read the buffer. True for the last of the `warps` that read it.
  PARAFOLD_INLINE bool release(unsigned position, unsigned warps) {
    unsigned earlier = 0;
    asm volatile("{ .reg .pred is_first; setp.eq.u32 is_first, %2, 0; @is_first atom.shared.inc.u32 %0, [%1], %3; }"
                 : "+r"(earlier)
                 : "r"(shared_address(&finished_warps[position % kStages])), "r"(lane()), "r"(warps - 1)
                 : "memory");
    return __any_sync(kAllLanes, earlier == warps - 1);
  }

 private:
  PARAFOLD_INLINE uint32_t signal(unsigned position) const { return shared_address(&is_full[position % kStages]); }
};

}  // namespace parafold

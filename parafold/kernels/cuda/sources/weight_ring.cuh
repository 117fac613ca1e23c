// Brings a layer's weights through shared memory in chunks, in the order in which every warp of a block uses them.
// Weights that fit are fetched once and stay there. Otherwise the last warp to finish with a chunk fetches the next,
// so that no registers are set aside for a warp that only copies.
#pragma once

#include "panel.cuh"
#include "ring.cuh"

namespace parafold {

// 64 x 64 weights as `packing.py` packs them: 8 x 8 blocks by [k][n], each with its 8 k contiguous.
struct WeightPanel {
  static constexpr bool kTransposed = false, kEndsInOnes = false;
  static constexpr int kLeadingStride = 1024, kStride = 128, kSwizzle = 0, kBytes = 8192;
  static PARAFOLD_INLINE int offset(int k, int n, int row) { return k * kLeadingStride + n * kStride + row * 16; }
};

// Other architectures may have as little as 99 KiB for a block.
constexpr int kRingBytes = (PARAFOLD_ARCH == 90 ? 128 : 64) * 1024;

// A chunk is kPanels panels: a [width, 64] slice of a matrix for `narrow`, or a [64, width] slice for `widen`.
template <int kPanels, int kChunks, int kWarps>
class WeightRing {
  static constexpr int kChunkBytes = kPanels * WeightPanel::kBytes;
  static constexpr bool kFits = kChunks * kChunkBytes <= kRingBytes;
  static constexpr int kStages = kFits ? kChunks : kRingBytes / kChunkBytes;

 public:
  struct Storage {
    char chunks[kStages][kChunkBytes];
    Ring<kStages> ring;
    unsigned finished_warps[kStages];
  };

  // All threads construct it together, and then use every chunk `rounds` times. Includes a barrier.
  PARAFOLD_INLINE WeightRing(Storage& storage, const uint16_t* weights, int rounds)
      : storage(storage), weights(reinterpret_cast<const char*>(weights)), total(rounds * kChunks) {
    storage.ring.initialise();
    if (threadIdx.x < kStages) storage.finished_warps[threadIdx.x] = 0;
    __syncthreads();
    for (int chunk = warp(); chunk < kStages; chunk += kWarps) fetch(chunk);
  }

  // output += x times the next chunk
  PARAFOLD_INLINE void narrow(PanelSums& output, Panel (&x)[kPanels]) {
    const Matrix chunk = acquire();
    pin(output.sums);
#pragma unroll
    for (int p = 0; p < kPanels; ++p) pin(x[p].words);
    begin_products();
#pragma unroll
    for (int p = 0; p < kPanels; ++p) multiply_panel(output, x[p], chunk.next(p, WeightPanel::kBytes));
    finish();
    pin(output.sums);
  }

  PARAFOLD_INLINE void widen(PanelSums (&output)[kPanels], Panel& x) {
    const Matrix chunk = acquire();
    pin(x.words);
#pragma unroll
    for (int p = 0; p < kPanels; ++p) pin(output[p].sums);
    begin_products();
#pragma unroll
    for (int p = 0; p < kPanels; ++p) multiply_panel(output[p], x, chunk.next(p, WeightPanel::kBytes));
    finish();
#pragma unroll
    for (int p = 0; p < kPanels; ++p) pin(output[p].sums);
  }

 private:
  Storage& storage;
  const char* const weights;
  const unsigned total;
  unsigned position = 0;

  static PARAFOLD_INLINE void multiply_panel(PanelSums& output, const Panel& x, Matrix panel) {
#pragma unroll
    for (int step = 0; step < 4; ++step) multiply<Bfloat16, WeightPanel>(output.sums, x.words + 4 * step, panel, step);
  }

  // By one whole warp.
  PARAFOLD_INLINE void fetch(unsigned chunk) const {
    const uint32_t destination = shared_address(storage.chunks[chunk % kStages]);
    const char* source = weights + chunk % kChunks * kChunkBytes;
    storage.ring.fill(chunk % kStages, kChunkBytes,
                      [&](uint32_t signal) { copy_bytes<kChunkBytes>(destination, source, signal); });
  }

  PARAFOLD_INLINE Matrix acquire() const {
    storage.ring.wait_until_full(position % kStages, kFits ? 0 : position / kStages);
    return Matrix::at(storage.chunks).next(position % kStages, kChunkBytes);
  }

  // By a whole warp, once it has read the chunk.
  PARAFOLD_INLINE void release(unsigned chunk) {
    if (kFits || chunk + kStages >= total) return;
    unsigned earlier = 0;
    asm volatile("{ .reg .pred is_first; setp.eq.u32 is_first, %2, 0; @is_first atom.shared.inc.u32 %0, [%1], %3; }"
                 : "+r"(earlier)
                 : "r"(shared_address(&storage.finished_warps[chunk % kStages])), "r"(lane()), "n"(kWarps - 1)
                 : "memory");
    if (__any_sync(kAllLanes, earlier == kWarps - 1)) fetch(chunk + kStages);
  }

  // While asynchronous products run, there is time to release the chunk before theirs.
  PARAFOLD_INLINE void finish() {
    commit_products();
    if (position || !PARAFOLD_WGMMA) release(position - PARAFOLD_WGMMA);
    wait_for_products();
    ++position;
  }
};

}  // namespace parafold

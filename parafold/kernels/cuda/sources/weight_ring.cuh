// Brings a layer's weights through shared memory in chunks, in the order in which every warp of a block uses them.
// Weights that fit are fetched once and stay there.
#pragma once

#include "panel.cuh"
#include "ring.cuh"

namespace parafold {

// 64 x 64 weights as `packing.py` packs them: 8 x 8 blocks by [k][n], each with its 8 k contiguous.
struct WeightPanel {
  static constexpr bool kTransposed = false;
  static constexpr int kStrideK = 1024, kStrideN = 128, kSwizzle = 0, kBytes = 8192;
  static PARAFOLD_INLINE int offset(int k, int n, int row) { return k * kStrideK + n * kStrideN + row * 16; }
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
  };

  // All threads construct it together, and then use every chunk `rounds` times. Includes a barrier.
  PARAFOLD_INLINE WeightRing(Storage& storage, const uint16_t* weights, int rounds)
      : storage(storage), weights(reinterpret_cast<const char*>(weights)), total(rounds * kChunks) {
    storage.ring.initialise();
    __syncthreads();
    for (int chunk = warp(); chunk < kStages; chunk += kWarps) fetch(chunk);
  }

  // output += x times the next chunk
  PARAFOLD_INLINE void narrow(PanelSums& output, Panel (&x)[kPanels]) {
    const uint32_t chunk = acquire();
    pin(output.sums);
#pragma unroll
    for (int p = 0; p < kPanels; ++p) pin(x[p].words);
    begin_products();
#pragma unroll
    for (int p = 0; p < kPanels; ++p) multiply_panel(output, x[p], chunk + p * WeightPanel::kBytes);
    finish();
    pin(output.sums);
  }

  PARAFOLD_INLINE void widen(PanelSums (&output)[kPanels], Panel& x) {
    const uint32_t chunk = acquire();
    pin(x.words);
#pragma unroll
    for (int p = 0; p < kPanels; ++p) pin(output[p].sums);
    begin_products();
#pragma unroll
    for (int p = 0; p < kPanels; ++p) multiply_panel(output[p], x, chunk + p * WeightPanel::kBytes);
    finish();
#pragma unroll
    for (int p = 0; p < kPanels; ++p) pin(output[p].sums);
  }

 private:
  Storage& storage;
  const char* const weights;
  const unsigned total;
  unsigned position = 0;

  static PARAFOLD_INLINE void multiply_panel(PanelSums& output, const Panel& x, uint32_t panel) {
#pragma unroll
    for (int step = 0; step < 4; ++step) multiply<Bfloat16, WeightPanel>(output.sums, x.words + 4 * step, panel, step);
  }

  // By one whole warp.
  PARAFOLD_INLINE void fetch(unsigned chunk) const {
    const uint32_t destination = shared_address(storage.chunks[chunk % kStages]);
    const char* source = weights + chunk % kChunks * kChunkBytes;
    storage.ring.fill(chunk, kChunkBytes, [&](uint32_t signal) {
#if PARAFOLD_WGMMA
      asm volatile(
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(destination),
          "l"(source), "n"(kChunkBytes), "r"(signal)
          : "memory");
#else
#pragma unroll 4
      for (int at = 16 * lane(); at < kChunkBytes; at += 16 * 32) copy_16_bytes_async(destination + at, source + at);
#endif
    });
  }

  PARAFOLD_INLINE uint32_t acquire() const {
    storage.ring.wait_until_full(kFits ? position % kStages : position);
    return shared_address(storage.chunks[position % kStages]);
  }

  PARAFOLD_INLINE void finish() {
    commit_products();
    wait_for_products();
    if (!kFits && position + kStages < total && storage.ring.release(position, kWarps)) fetch(position + kStages);
    ++position;
  }
};

}  // namespace parafold

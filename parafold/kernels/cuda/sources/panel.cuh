// A panel is 64 columns of a warp's 16 rows, in the register order of tensor_cores.cuh.
//
// Columns are shuffled within each 32, so that a lane owns 8 consecutive ones and moves them as 16 bytes, straight
// between global memory and registers: column 8t + 2w + b stands at position 8w + 2t + b. The other operand of a
// product is shuffled to match.
#pragma once

#include "tensor_cores.cuh"

namespace parafold {

constexpr int kPanel = 64;

// The column at a position, and also the position of a column.
PARAFOLD_INLINE int shuffled(int index) { return (index & ~30) | (index & 6) << 2 | (index & 24) >> 2; }

// Word i holds the same two numbers as sums 2i and 2i + 1. Its row is i % 2.
struct Panel {
  uint32_t words[16];

  // One row's 32 columns. `source` points at this lane's 8 of them.
  PARAFOLD_INLINE void load(int half, int row, const uint16_t* source) {
    const uint4 loaded = *reinterpret_cast<const uint4*>(source);
    uint32_t* to = words + 8 * half + row;
    to[0] = loaded.x, to[2] = loaded.y, to[4] = loaded.z, to[6] = loaded.w;
  }

  PARAFOLD_INLINE void store(int half, int row, uint16_t* destination) const {
    const uint32_t* from = words + 8 * half + row;
    *reinterpret_cast<uint4*>(destination) = {from[0], from[2], from[4], from[6]};
  }

  PARAFOLD_INLINE void keep_rows(const bool (&is_kept)[2]) {
#pragma unroll
    for (int i = 0; i < 16; ++i) words[i] = is_kept[i % 2] ? words[i] : 0;
  }
};

struct PanelSums {
  float sums[32];

  template <class T = Bfloat16, class... Variant>
  PARAFOLD_INLINE void set(const Panel& panel, Variant... variant) {
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const float2 pair = T::unpack(panel.words[i], variant...);
      sums[2 * i] = pair.x, sums[2 * i + 1] = pair.y;
    }
  }

  // Both rows become the 64 numbers at `vector`.
  PARAFOLD_INLINE void set(const float* vector) {
#pragma unroll
    for (int quarter = 0; quarter < 4; ++quarter) {
      const float4 four =
          *reinterpret_cast<const float4*>(vector + quarter / 2 * 32 + 8 * lane_in_quad() + quarter % 2 * 4);
      float* to = sums + 8 * quarter;
      to[0] = to[2] = four.x, to[1] = to[3] = four.y, to[4] = to[6] = four.z, to[5] = to[7] = four.w;
    }
  }

  template <class T = Bfloat16>
  PARAFOLD_INLINE Panel pack() const {
    Panel panel;
#pragma unroll
    for (int i = 0; i < 16; ++i) panel.words[i] = T::pack(sums[2 * i], sums[2 * i + 1]);
    return panel;
  }

  PARAFOLD_INLINE PanelSums& add(const Panel& panel) {
    PanelSums other;
    other.set(panel);
    return map([&](float number, int i, int) { return number + other.sums[i]; });
  }

  // Replaces every number by `function(number, index, row)`.
  template <class Function>
  PARAFOLD_INLINE PanelSums& map(Function function) {
#pragma unroll
    for (int i = 0; i < 32; ++i) sums[i] = function(sums[i], i, i / 2 % 2);
    return *this;
  }
};

template <class... Source>
PARAFOLD_INLINE PanelSums sums_of(const Source&... source) {
  PanelSums result;
  result.set(source...);
  return result;
}

// LayerNorm over all panels, in place. `vectors` holds the scale and then the offset.
template <int kPanels>
PARAFOLD_INLINE void layer_norm(Panel (&x)[kPanels], const float* vectors) {
  constexpr int kWidth = kPanels * kPanel;
  constexpr float kEpsilon = 1e-5f;
  float sum[2] = {}, squares[2] = {}, gain[2], shift[2];
#pragma unroll
  for (int p = 0; p < kPanels; ++p) {
    sums_of(x[p], 0).map([&](float number, int, int row) {
      sum[row] += number, squares[row] += number * number;
      return number;
    });
  }
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    // The inputs have 8 significant bits, so float32 can afford the cancellation.
    const float mean = quad_sum(sum[row]) / kWidth;
    gain[row] = rsqrtf(fmaxf(quad_sum(squares[row]) / kWidth - mean * mean, 0) + kEpsilon);
    shift[row] = -mean * gain[row];
  }
#pragma unroll
  for (int p = 0; p < kPanels; ++p) {
    const PanelSums scale = sums_of(vectors + p * kPanel), offset = sums_of(vectors + kWidth + p * kPanel);
    x[p] = sums_of(x[p], 1)
               .map([&](float number, int i, int row) {
                 return fmaf(fmaf(number, gain[row], shift[row]), scale.sums[i], offset.sums[i]);
               })
               .pack();
  }
}

}  // namespace parafold

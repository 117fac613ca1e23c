// The frame of every kernel that treats the cells of a grid one by one, as the rows of a bfloat16 matrix.
//
// One block stays on each multiprocessor. Its warp groups take 64 rows at a time, keep them in registers from the
// norm to the last product. A kernel that has its next rows fetched into the L2 cache does so late in a round, since
// a whole round's traffic would push them out again.
#pragma once

#include <algorithm>

#include "call.cuh"
#include "weight_ring.cuh"

namespace parafold {

// Row (a, b) of a grid [A, B] is row (b, a) of its transpose.
struct Transposition {
  unsigned columns, rows;  // B and A; no columns means no transposition
  PARAFOLD_INLINE unsigned operator()(unsigned row) const {
    return columns ? row % columns * rows + row / columns : row;
  }
};

// A lane's two rows. Those past the end read the last row and write nothing.
struct Rows {
  unsigned index[2];
  bool exists[2];
  unsigned warp_start;

  // Quads take rows in an order that lets `transposed_block` hand each lane four consecutive ones.
  PARAFOLD_INLINE Rows(unsigned block_start, unsigned count) : warp_start(block_start + threadIdx.x / 32 * 16) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const unsigned row = warp_start + quad() / 2 * 4 + 2 * r + quad() % 2;
      exists[r] = row < count;
      index[r] = min(row, count - 1);
    }
  }

  PARAFOLD_INLINE Rows through(Transposition transposition) const {
    Rows moved = *this;
    moved.index[0] = transposition(index[0]), moved.index[1] = transposition(index[1]);
    return moved;
  }

  template <int kWidth>
  PARAFOLD_INLINE Panel load_panel(const uint16_t* matrix, int p) const {
    Panel panel;
#pragma unroll
    for (int i = 0; i < 4; ++i) panel.load(i % 2, i / 2, matrix + own<kWidth>(i / 2) + p * kPanel + i % 2 * 32);
    return panel;
  }

  template <int kPanels>
  PARAFOLD_INLINE void load(Panel (&x)[kPanels], const uint16_t* matrix) const {
#pragma unroll
    for (int p = 0; p < kPanels; ++p) x[p] = load_panel<kPanels * kPanel>(matrix, p);
  }

  template <int kWidth>
  PARAFOLD_INLINE void store_panel(uint16_t* matrix, int p, const Panel& panel) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (exists[i / 2]) panel.store(i % 2, i / 2, matrix + own<kWidth>(i / 2) + p * kPanel + i % 2 * 32);
    }
  }

  template <int kWidth>
  PARAFOLD_INLINE void prefetch(const uint16_t* matrix) const {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
#pragma unroll
      for (int column = 0; column < kWidth; column += 128) {  // 64 bytes a lane
        const int at = column + 32 * lane_in_quad();
        if (exists[r] && at < kWidth) prefetch_to_l2(matrix + size_t{index[r]} * kWidth + at);
      }
    }
  }

  // Where this lane's first 8 columns of a row are.
  template <int kWidth>
  PARAFOLD_INLINE size_t own(int r) const {
    return size_t{index[r]} * kWidth + 8 * lane_in_quad();
  }
};

enum Direction { kForwards, kBackwards };

// What every such kernel is given.
struct LayerInputs {
  const uint16_t* weights;  // packed chunks
  const float* vectors;     // norms' scales and offsets, and biases, end to end
  unsigned rows;
};

// kGroups is as many warp groups as the kernel's registers allow: 2 may have 255 a thread, 3 have 168 and 4 have 128.
template <int kWidth_, int kChunks, int kVectorFloats, int kGroups>
class RowLayer {
  static constexpr int kBlockRows = kGroups * kGroupRows, kWeights = kChunks * kWidth_ * kPanel;
  using Weights = WeightRing<kWidth_ / kPanel, kChunks, 4 * kGroups>;

  struct Storage {
    typename Weights::Storage weights;
    alignas(16) float vectors[kVectorFloats];
  };

 public:
  static constexpr int kWidth = kWidth_, kPanels = kWidth / kPanel, kThreads = kGroups * kGroupThreads;

  const float* const vectors;
  Weights weights;

  PARAFOLD_INLINE explicit RowLayer(const LayerInputs& inputs)
      : vectors(copy_vectors(inputs.vectors)),
        weights(storage().weights, inputs.weights, rounds(inputs.rows)),
        rows(inputs.rows) {}

  // Calls `body(rows, next_rows)`. Every thread takes part in every round. A kernel that goes backwards starts with
  // what the one before it left in the L2 cache, and leaves there what the next one starts with.
  template <Direction kDirection = kForwards, class Body>
  PARAFOLD_INLINE void for_each(Body body) const {
    const unsigned stride = gridDim.x * kBlockRows, last = (rows - 1) / kBlockRows * kBlockRows;
    const auto rows_at = [&](unsigned start) {
      return Rows(kDirection == kBackwards && start < rows ? last - start : start, rows);
    };
#pragma unroll 1
    for (unsigned start = blockIdx.x * kBlockRows; start < rows; start += stride) {
      body(rows_at(start), rows_at(start + stride));
    }
  }

  // A call's first input is the layer: the weights and then the vectors, counted in halves of a word.
  static bool matches(const Call& call) { return call.inputs[0].count(0) == kWeights + 2 * kVectorFloats; }

  template <class... Parameters, class... Arguments>
  static cudaError_t launch(void (*kernel)(LayerInputs, Parameters...), const Call& call, int64_t rows,
                            Arguments... arguments) {
    int multiprocessors = 0;
    if (const cudaError_t status = count_multiprocessors(multiprocessors)) return status;
    if (!matches(call) || rows >= int64_t{1} << 31) return cudaErrorNotSupported;
    const uint16_t* weights = call.inputs[0].as();
    const LayerInputs inputs{weights, reinterpret_cast<const float*>(weights + kWeights), static_cast<unsigned>(rows)};
    const unsigned blocks = std::min<int64_t>((rows + kBlockRows - 1) / kBlockRows, multiprocessors);
    return parafold::launch(kernel, call, blocks, kThreads, sizeof(Storage), inputs, arguments...);
  }

 private:
  const unsigned rows;

  static PARAFOLD_INLINE Storage& storage() {
    extern __shared__ __align__(1024) char shared[];
    return *reinterpret_cast<Storage*>(shared);
  }

  static PARAFOLD_INLINE const float* copy_vectors(const float* source) {
    for (int i = threadIdx.x; i < kVectorFloats; i += kThreads) storage().vectors[i] = source[i];
    return storage().vectors;
  }

  static PARAFOLD_INLINE int rounds(unsigned rows) { return ((rows - 1) / kBlockRows - blockIdx.x) / gridDim.x + 1; }
};

}  // namespace parafold

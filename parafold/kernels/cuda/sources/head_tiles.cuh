// Tiles of one attention head's queries, keys or values: their layout in shared memory, and their way there.
#pragma once

#include <cuda.h>

#include "call.cuh"
#include "tensor_cores.cuh"

namespace parafold {

// 64 vectors of one head in shared memory, with the 16-byte pieces of each swizzled as wgmma and the copy engine
// expect.
template <int kWidth>
struct Tile {
  static constexpr int kPieces = kWidth / 8, kBytes = 64 * kWidth * 2;
  static constexpr int kSwizzle = kWidth == 32 ? 2 : kWidth == 16 ? 3 : 0;
  static constexpr int kEightVectors = 8 * kWidth * 2;  // bytes

  static PARAFOLD_INLINE int at(int vector, int piece) {
    const int plain = (vector * kPieces + piece) * 16;
    return plain ^ (plain / 128 % kPieces * 16);
  }
};

template <int kWidth>
struct Keys : Tile<kWidth> {
  static constexpr bool kTransposed = false, kEndsInOnes = false;
  static constexpr int kLeadingStride = 0;  // unused when swizzled; width 8 reads its one piece twice, against zeros
  static constexpr int kStride = Keys::kEightVectors;
  static PARAFOLD_INLINE int offset(int k, int n, int row) { return Keys::at(8 * n + row, kWidth == 8 ? 0 : k); }
};

// The values go on with 8 more columns, from another tile that lies kToOnes bytes further on.
template <int kWidth, int kToOnes>
struct Values : Tile<kWidth> {
  static constexpr bool kTransposed = true, kEndsInOnes = true;
  // Swizzling swaps the meanings of the two.
  static constexpr int kLeadingStride = Values::kSwizzle ? kToOnes : Values::kEightVectors;
  static constexpr int kStride = Values::kSwizzle ? Values::kEightVectors : kToOnes;
  static PARAFOLD_INLINE int offset(int k, int n, int row) { return Values::at(8 * k + row, n); }
};

// An array [rows, length, heads, width], from which kVectors vectors of one head are copied for kRows rows at a time.
template <int kWidth, int kVectors, int kRows>
struct HeadSource {
  static constexpr int kBytes = kRows * kVectors * kWidth * 2;

  CUtensorMap map;  // for the copy engine
  const uint16_t* data;
  int rows, length, heads;

  cudaError_t describe(const Buffer& buffer) {
    data = buffer.as(), rows = buffer.count(3), length = buffer.dim(-3), heads = buffer.dim(-2);
    if (PARAFOLD_ARCH != 90) return cudaSuccess;
    static const auto encode = [] {  // looked up, so that the library links without a driver
      void* function = nullptr;
#if CUDART_VERSION >= 12050
      cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault, nullptr);
#else
      cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault);
#endif
      return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
    }();
    if (!encode) return cudaGetLastError() == cudaSuccess ? cudaErrorSymbolNotFound : cudaErrorInsufficientDriver;
    const cuuint64_t sizes[] = {cuuint64_t(heads) * kWidth, cuuint64_t(length), cuuint64_t(rows)};
    const cuuint64_t strides[] = {2 * sizes[0], 2 * sizes[0] * sizes[1]};
    const cuuint32_t box[] = {kWidth, kVectors, kRows}, steps[] = {1, 1, 1};
    constexpr auto kSwizzle = kWidth == 32   ? CU_TENSOR_MAP_SWIZZLE_64B
                              : kWidth == 16 ? CU_TENSOR_MAP_SWIZZLE_32B
                                             : CU_TENSOR_MAP_SWIZZLE_NONE;
    const CUresult status = encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 3, buffer.data, sizes, strides, box, steps,
                                   CU_TENSOR_MAP_INTERLEAVE_NONE, kSwizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                   CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    return status == CUDA_SUCCESS ? cudaSuccess : cudaErrorInvalidValue;
  }

  // Within `Ring::fill`. What lies past the end of a row, or of the array, becomes zeros or repeats what is last.
  PARAFOLD_INLINE void copy(uint32_t destination, uint32_t signal, int row, int first_vector, int head) const {
#if PARAFOLD_WGMMA
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4}], [%5];" ::
            "r"(destination),
        "l"(&map), "r"(head * kWidth), "r"(first_vector), "r"(row), "r"(signal)
        : "memory");
#else
    constexpr int kPieces = Tile<kWidth>::kPieces, kAtOnce = 32 / kPieces;  // vectors; the swizzle repeats after them
    const int own_vector = lane() / kPieces, piece = lane() % kPieces;
    destination += Tile<kWidth>::at(own_vector, piece);
#pragma unroll 1
    for (int r = 0; r < kRows; ++r) {
      const uint16_t* start = data + (size_t(min(row + r, rows - 1)) * length * heads + head) * kWidth + 8 * piece;
#pragma unroll
      for (int vector = 0; vector < kVectors; vector += kAtOnce) {
        const int source = min(first_vector + own_vector + vector, length - 1) * heads * kWidth;
        copy_16_bytes_async(destination + (r * kVectors + vector) * kWidth * 2, start + source);
      }
    }
#endif
  }
};

}  // namespace parafold

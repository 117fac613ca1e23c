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
  static constexpr int kStrideN = 8 * kWidth * 2;

  static PARAFOLD_INLINE int at(int vector, int piece) {
    const int plain = (vector * kPieces + piece) * 16;
    return plain ^ (plain / 128 % kPieces * 16);
  }
};

template <int kWidth>
struct Keys : Tile<kWidth> {
  static constexpr bool kTransposed = false;
  static constexpr int kStrideK = 0;  // unused when swizzled; width 8 reads its one piece twice, against zeros
  static PARAFOLD_INLINE int offset(int k, int n, int row) { return Keys::at(8 * n + row, kWidth == 8 ? 0 : k); }
};

template <int kWidth>
struct Values : Tile<kWidth> {
  static constexpr bool kTransposed = true;
  static constexpr int kStrideK = Tile<kWidth>::kStrideN;
  static PARAFOLD_INLINE int offset(int k, int n, int row) { return Values::at(8 * k + row, n); }
};

// An array [rows, length, heads, width], from which kVectors vectors of one row and head are copied at a time.
template <int kWidth, int kVectors>
struct HeadSource {
  static constexpr int kBytes = kVectors * kWidth * 2;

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
    const cuuint32_t box[] = {kWidth, kVectors, 1}, steps[] = {1, 1, 1};
    constexpr auto kSwizzle = kWidth == 32   ? CU_TENSOR_MAP_SWIZZLE_64B
                              : kWidth == 16 ? CU_TENSOR_MAP_SWIZZLE_32B
                                             : CU_TENSOR_MAP_SWIZZLE_NONE;
    const CUresult status = encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 3, buffer.data, sizes, strides, box, steps,
                                   CU_TENSOR_MAP_INTERLEAVE_NONE, kSwizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                   CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    return status == CUDA_SUCCESS ? cudaSuccess : cudaErrorInvalidValue;
  }

  // Within `Ring::fill`. What lies past the end of the row becomes zeros or repeats its last vector.
  PARAFOLD_INLINE void copy(uint32_t destination, uint32_t signal, int row, int first_vector, int head) const {
#if PARAFOLD_WGMMA
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4}], [%5];" ::
            "r"(destination),
        "l"(&map), "r"(head * kWidth), "r"(first_vector), "r"(row), "r"(signal)
        : "memory");
#else
    constexpr int kPieces = Tile<kWidth>::kPieces;
    const uint16_t* start = data + (size_t(row) * length * heads + head) * kWidth;
#pragma unroll 2
    for (int i = lane(); i < kVectors * kPieces; i += 32) {
      const int source = min(first_vector + i / kPieces, length - 1) * heads * kWidth + i % kPieces * 8;
      copy_16_bytes_async(destination + Tile<kWidth>::at(i / kPieces, i % kPieces), start + source);
    }
#endif
  }
};

}  // namespace parafold

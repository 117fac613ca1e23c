// What a launcher is given by XLA, and the launchers that there are.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <initializer_list>

namespace parafold {

// A row-major array in device memory.
struct Buffer {
  void* data;
  const int64_t* dims;
  int rank;
  bool is_half;  // float16, where a kernel also takes bfloat16

  int dim(int axis) const { return static_cast<int>(dims[axis < 0 ? rank + axis : axis]); }

  // The product of all sizes but the last `trailing`.
  int64_t count(int trailing) const {
    int64_t product = 1;
    for (int axis = 0; axis < rank - trailing; ++axis) product *= dims[axis];
    return product;
  }

  template <class Element = uint16_t>
  Element* as() const {
    return static_cast<Element*>(data);
  }
};

struct Call {
  static constexpr int kMaxBuffers = 8;

  cudaStream_t stream;
  Buffer inputs[kMaxBuffers], outputs[kMaxBuffers];
  int input_count, output_count;
  bool transposed;
};

template <class... Parameters, class... Arguments>
cudaError_t launch(void (*kernel)(Parameters...), const Call& call, dim3 blocks, int threads, int shared_bytes,
                   Arguments... arguments) {
  cudaError_t status = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
  if (status == cudaSuccess) kernel<<<blocks, threads, shared_bytes, call.stream>>>(arguments...);
  const cudaError_t latest = cudaGetLastError();
  return status == cudaSuccess ? latest : status;
}

inline cudaError_t count_multiprocessors(int& count) {
  int device = 0;
  const cudaError_t status = cudaGetDevice(&device);
  return status == cudaSuccess ? cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device) : status;
}

// Each returns cudaErrorNotSupported for widths that it was not built for.
cudaError_t attention(const Call& call);
cudaError_t attention_inputs(const Call& call);
cudaError_t attention_output(const Call& call);
cudaError_t transition(const Call& call);
cudaError_t triangle_factors(const Call& call);
cudaError_t triangle_output(const Call& call);
cudaError_t outer_product_factors(const Call& call);
cudaError_t outer_product_output(const Call& call);

}  // namespace parafold

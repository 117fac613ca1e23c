// The library's one XLA FFI handler. It hands its buffers to the launcher that the `kernel` attribute names.
#include <string>
#include <string_view>
#include <utility>

#include "call.cuh"
#include "xla/ffi/api/ffi.h"

namespace parafold {
namespace {

namespace ffi = xla::ffi;

constexpr std::pair<std::string_view, cudaError_t (*)(const Call&)> kLaunchers[] = {
    {"attention", attention},
    {"attention_inputs", attention_inputs},
    {"attention_output", attention_output},
    {"transition", transition},
    {"triangle_factors", triangle_factors},
    {"triangle_output", triangle_output},
    {"outer_product_factors", outer_product_factors},
    {"outer_product_output", outer_product_output},
};

Buffer describe(const ffi::AnyBuffer& buffer) {
  const auto dims = buffer.dimensions();
  return {buffer.untyped_data(), dims.begin(), static_cast<int>(dims.size()), buffer.element_type() == ffi::F16};
}

ffi::Error dispatch(cudaStream_t stream, ffi::RemainingArgs inputs, ffi::RemainingRets outputs, std::string_view kernel,
                    bool transposed) {
  if (inputs.size() > Call::kMaxBuffers || outputs.size() > Call::kMaxBuffers) {
    return ffi::Error::InvalidArgument("too many buffers");
  }
  Call call{stream, {}, {}, static_cast<int>(inputs.size()), static_cast<int>(outputs.size()), transposed};
  for (int i = 0; i < call.input_count; ++i) call.inputs[i] = describe(inputs.get<ffi::AnyBuffer>(i).value());
  for (int i = 0; i < call.output_count; ++i) call.outputs[i] = describe(*outputs.get<ffi::AnyBuffer>(i).value());
  for (const auto& [name, launcher] : kLaunchers) {
    if (name != kernel) continue;
    const cudaError_t status = launcher(call);
    if (status == cudaSuccess) return ffi::Error::Success();
    return ffi::Error::Internal("the CUDA kernel " + std::string(name) + " failed: " + cudaGetErrorString(status));
  }
  return ffi::Error::InvalidArgument("there is no CUDA kernel " + std::string(kernel));
}

}  // namespace
}  // namespace parafold

XLA_FFI_DEFINE_HANDLER_SYMBOL(parafold_kernel, parafold::dispatch,
                              xla::ffi::Ffi::Bind()
                                  .Ctx<xla::ffi::PlatformStream<cudaStream_t>>()
                                  .RemainingArgs()
                                  .RemainingRets()
                                  .Attr<std::string_view>("kernel")
                                  .Attr<bool>("transposed"),
                              {xla::ffi::Traits::kCmdBufferCompatible});

// x + linear(relu(linear(norm(x)))). The hidden layer exists 64 columns at a time, in registers.
#include "row_layer.cuh"

namespace parafold {
namespace {

// Chunks: for each 64 hidden columns, their input weights and then their output weights.
// Vectors: norm, output bias, hidden bias.
template <int kWidth, int kHidden>
using Layer = RowLayer<kWidth, 2 * kHidden / kPanel, 3 * kWidth + kHidden,
                       (kWidth == 64    ? 4
                        : kWidth == 128 ? 3
                                        : 2)>;

template <class L, int kHidden>
__global__ void __launch_bounds__(L::kThreads, 1)
    transition_kernel(LayerInputs inputs, const uint16_t* x, uint16_t* y) {
  L layer(inputs);
  const float *output_bias = layer.vectors + 2 * L::kWidth, *hidden_bias = output_bias + L::kWidth;
  layer.for_each([&](const Rows& rows, const Rows& next) {
    Panel normalised[L::kPanels];
    PanelSums output[L::kPanels];
    rows.load(normalised, x);
    next.prefetch<L::kWidth>(x);
#pragma unroll
    for (int p = 0; p < L::kPanels; ++p) output[p] = sums_of(output_bias + p * kPanel).add(normalised[p]);
    layer_norm(normalised, layer.vectors);
    // At one panel, ptxas 13.0 lets `rectified` overwrite `normalised` unless the loop is unrolled.
#pragma unroll(L::kPanels == 1 ? kHidden / kPanel : 1)
    for (int column = 0; column < kHidden; column += kPanel) {
      PanelSums hidden = sums_of(hidden_bias + column);
      layer.weights.narrow(hidden, normalised);
      Panel rectified;
#pragma unroll
      for (int i = 0; i < 16; ++i) rectified.words[i] = Bfloat16::pack_relu(hidden.sums[2 * i], hidden.sums[2 * i + 1]);
      layer.weights.widen(output, rectified);
    }
#pragma unroll
    for (int p = 0; p < L::kPanels; ++p) rows.store_panel<L::kWidth>(y, p, output[p].pack());
  });
}

template <int kWidth, int kHidden>
cudaError_t launch_transition(const Call& call) {
  using L = Layer<kWidth, kHidden>;
  const Buffer& x = call.inputs[1];
  return L::launch(transition_kernel<L, kHidden>, call, x.count(1), x.as(), call.outputs[0].as());
}

}  // namespace

// Inputs: layer, x. The output may be x itself.
cudaError_t transition(const Call& call) {
  const int width = call.inputs[1].dim(-1);
  if (width == 64)
    return Layer<64, 128>::matches(call) ? launch_transition<64, 128>(call) : launch_transition<64, 256>(call);
  if (width == 128) return launch_transition<128, 512>(call);
  return width == 256 ? launch_transition<256, 1024>(call) : cudaErrorNotSupported;
}

}  // namespace parafold

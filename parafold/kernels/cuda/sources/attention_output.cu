// x + linear(sigmoid(linear(norm(x))) * attended). Computing the gate here saves writing and reading it.
#include "row_layer.cuh"

namespace parafold {
namespace {

// Chunks: the gate's columns, then the output's. Vectors: norm, gate bias, output bias.
template <class L>
__global__ void __launch_bounds__(L::kThreads, 1)
    attention_output_kernel(LayerInputs inputs, const uint16_t* x, const uint16_t* attended, Transposition to_attended,
                            uint16_t* y) {
  L layer(inputs);
  const float *gate_bias = layer.vectors + 2 * L::kWidth, *output_bias = gate_bias + L::kWidth;
  layer.template for_each<kBackwards>([&](const Rows& rows, const Rows& next) {
    Panel normalised[L::kPanels], gated[L::kPanels];
    rows.load(normalised, x);
    rows.through(to_attended).load(gated, attended);
    layer_norm(normalised, layer.vectors);
#pragma unroll
    for (int p = 0; p < L::kPanels; ++p) {
      PanelSums gate = sums_of(gate_bias + p * kPanel);
      layer.weights.narrow(gate, normalised);
      const PanelSums values = sums_of(gated[p]);
      gated[p] = gate.map([&](float logit, int i, int) { return sigmoid(logit) * values.sums[i]; }).pack();
    }
#pragma unroll 1
    for (int p = 0; p < L::kPanels; ++p) {
      if (p == L::kPanels - 1) {
        next.prefetch<L::kWidth>(x);
        next.through(to_attended).prefetch<L::kWidth>(attended);
      }
      Panel residual = rows.load_panel<L::kWidth>(x, p);
      PanelSums output = sums_of(output_bias + p * kPanel);
      layer.weights.narrow(output, gated);
      rows.store_panel<L::kWidth>(y, p, output.add(residual).pack());
    }
  });
}

template <int kWidth>
cudaError_t launch_output(const Call& call) {
  using L = RowLayer<kWidth, 2 * kWidth / kPanel, 4 * kWidth, (kWidth == 64 ? 4 : kWidth == 128 ? 3 : 2)>;
  const Buffer& x = call.inputs[1];
  const Transposition to_attended{call.transposed ? unsigned(x.dim(1)) : 0, unsigned(x.dim(0))};
  return L::launch(attention_output_kernel<L>, call, x.count(1), x.as(), call.inputs[2].as(), to_attended,
                   call.outputs[0].as());
}

}  // namespace

// Inputs: layer, x, attended. The output may be x itself.
cudaError_t attention_output(const Call& call) {
  switch (call.inputs[1].dim(-1)) {
    case 64:
      return launch_output<64>(call);
    case 128:
      return launch_output<128>(call);
    case 256:
      return launch_output<256>(call);
    default:
      return cudaErrorNotSupported;
  }
}

}  // namespace parafold

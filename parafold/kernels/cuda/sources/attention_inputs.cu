// The norm before an attention, with the query, key, value and pair-bias projections. It transposes as it reads.
#include "row_layer.cuh"

namespace parafold {
namespace {

constexpr int kMaxHeads = 8;

struct Destinations {
  uint16_t* matrices[3];
  uint16_t* bias;  // [heads, rows]
  int heads;
};

// Chunks: each matrix's columns in order, then those of the bias, padded to 64. Vectors: norm.
template <class L, int kMatrices, bool kHasBias>
__global__ void __launch_bounds__(L::kThreads, 1)
    attention_inputs_kernel(LayerInputs inputs, const uint16_t* x, Transposition to_x, Destinations to) {
  L layer(inputs);
  layer.for_each([&](const Rows& rows, const Rows&) {
    Panel normalised[L::kPanels];
    rows.through(to_x).load(normalised, x);
    layer_norm(normalised, layer.vectors);
#pragma unroll
    for (int matrix = 0; matrix < kMatrices; ++matrix) {
#pragma unroll 1
      for (int p = 0; p < L::kPanels; ++p) {
        PanelSums projected{};
        layer.weights.narrow(projected, normalised);
        rows.store_panel<L::kWidth>(to.matrices[matrix], p, projected.pack());
      }
    }
    if constexpr (kHasBias) {
      PanelSums projected{};
      layer.weights.narrow(projected, normalised);
      const Panel bias = projected.pack();  // the first lane of each quad has columns 0 to 7
#pragma unroll
      for (int i = 0; i < 2 * kMaxHeads; ++i) {
        const int head = i / 2, r = i % 2;
        if (lane_in_quad() != 0 || head >= to.heads || !rows.exists[r]) continue;
        to.bias[size_t{inputs.rows} * head + rows.index[r]] = bias.words[head / 2 * 2 + r] >> head % 2 * 16;
      }
    }
  });
}

template <int kWidth, int kMatrices, bool kHasBias>
cudaError_t launch_inputs(const Call& call) {
  using L = RowLayer<kWidth, kMatrices * kWidth / kPanel + kHasBias, 2 * kWidth, (kWidth > 128 ? 3 : 4)>;
  const Buffer& x = call.inputs[1];
  Destinations to{{}, call.outputs[kMatrices].as(), kHasBias ? call.outputs[kMatrices].dim(0) : 0};
  for (int matrix = 0; matrix < kMatrices; ++matrix) to.matrices[matrix] = call.outputs[matrix].as();
  if (to.heads > kMaxHeads) return cudaErrorNotSupported;
  const Transposition to_x{call.transposed ? unsigned(x.dim(0)) : 0, unsigned(x.dim(1))};
  return L::launch(attention_inputs_kernel<L, kMatrices, kHasBias>, call, x.count(1), x.as(), to_x, to);
}

template <int kWidth>
cudaError_t choose_outputs(const Call& call) {
  if (call.output_count == 1) return launch_inputs<kWidth, 0, true>(call);
  return call.output_count == 3 ? launch_inputs<kWidth, 3, false>(call) : launch_inputs<kWidth, 3, true>(call);
}

}  // namespace

// Inputs: layer, x. Outputs: query, key and value; or the bias; or all four.
cudaError_t attention_inputs(const Call& call) {
  switch (call.inputs[1].dim(-1)) {
    case 64:
      return choose_outputs<64>(call);
    case 128:
      return choose_outputs<128>(call);
    case 256:
      return choose_outputs<256>(call);
    default:
      return cudaErrorNotSupported;
  }
}

}  // namespace parafold

// The two ends of the outer product mean. Between them is one plain matrix product, the sum over the MSA's rows.
#include "row_layer.cuh"

namespace parafold {
namespace {

constexpr int kFactor = 32, kPairWidth = 128;

// mask * linear(norm(x)). One chunk: the left factor's columns and the right's. Vectors: norm, biases.
template <class L>
__global__ void __launch_bounds__(L::kThreads, 1)
    outer_factors_kernel(LayerInputs inputs, const uint16_t* x, const uint8_t* mask, uint16_t* left, uint16_t* right) {
  L layer(inputs);
  layer.template for_each<kBackwards>([&](const Rows& rows, const Rows& next) {
    Panel normalised[L::kPanels];
    rows.load(normalised, x);
    const bool is_unmasked[2] = {mask[rows.index[0]] != 0, mask[rows.index[1]] != 0};
    next.prefetch<L::kWidth>(x);
    layer_norm(normalised, layer.vectors);
    PanelSums projected = sums_of(layer.vectors + 2 * L::kWidth);
    layer.weights.narrow(projected, normalised);
    Panel factors = projected.pack();
    factors.keep_rows(is_unmasked);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (rows.exists[i / 2]) factors.store(i % 2, i / 2, (i % 2 ? right : left) + rows.own<kFactor>(i / 2));
    }
  });
}

// Chunks: the weights' rows, 64 at a time. Vectors: bias.
using OutputLayer = RowLayer<kPairWidth, kFactor * kFactor / kPanel, kPairWidth, 3>;

// pair + scale * linear(outer), in place, for some consecutive residues i. `outer` is [i, a, j, b] and starts at
// residue span[0]. Residues before span[1] are left alone, so that the last of several calls may overlap the one before
// it.
__global__ void __launch_bounds__(OutputLayer::kThreads, 1)
    outer_output_kernel(LayerInputs inputs, const uint16_t* outer, const float* scale, const int* span, unsigned length,
                        uint16_t* pair) {
  constexpr int kSteps = kFactor * kFactor / kPanel, kAhead = 3;  // panels in flight, to cover the memory's latency
  OutputLayer layer(inputs);
  const unsigned first_cell = span[0] * length, first_new_cell = span[1] * length;
  layer.for_each<kBackwards>([&](Rows rows, const Rows&) {
    const uint16_t* source[2];
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const size_t i = rows.index[r] / length, j = rows.index[r] % length;
      source[r] = outer + (i * kFactor * length + j) * kFactor + 8 * lane_in_quad();
      rows.index[r] += first_cell;
      rows.exists[r] &= rows.index[r] >= first_new_cell;
    }
    auto load_next = [&](Panel& panel) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        panel.load(i / 2, i % 2, source[i % 2]);
        source[i % 2] += length * kFactor;
      }
    };
    Panel panels[kAhead];
#pragma unroll
    for (int step = 0; step < kAhead; ++step) load_next(panels[step]);
    const float factor[2] = {scale[rows.index[0]], scale[rows.index[1]]};
    PanelSums output[2] = {sums_of(layer.vectors), sums_of(layer.vectors + kPanel)};
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      layer.weights.widen(output, panels[step % kAhead]);
      if (step + kAhead == kSteps) rows.prefetch<kPairWidth>(pair);
      if (step + kAhead < kSteps) load_next(panels[step % kAhead]);
    }
    Panel residual[2];
    rows.load(residual, pair);
#pragma unroll
    for (int p = 0; p < 2; ++p) {
      output[p].map([&](float number, int, int r) { return number * factor[r]; });
      rows.store_panel<kPairWidth>(pair, p, output[p].add(residual[p]).pack());
    }
  });
}

template <int kWidth>
cudaError_t launch_factors(const Call& call) {
  using L = RowLayer<kWidth, 1, 2 * kWidth + 2 * kFactor, (kWidth == 64 ? 4 : 3)>;
  const Buffer& x = call.inputs[1];
  return L::launch(outer_factors_kernel<L>, call, x.count(1), x.as(), call.inputs[2].as<uint8_t>(),
                   call.outputs[0].as(), call.outputs[1].as());
}

}  // namespace

// Inputs: layer, msa, mask. Outputs: left and right.
cudaError_t outer_product_factors(const Call& call) {
  const int width = call.inputs[1].dim(-1);
  return width == 64 ? launch_factors<64>(call) : width == 256 ? launch_factors<256>(call) : cudaErrorNotSupported;
}

// Inputs: layer, pair, outer, scale, span. The output must be the pair itself.
cudaError_t outer_product_output(const Call& call) {
  const Buffer &pair = call.inputs[1], &outer = call.inputs[2];
  if (pair.data != call.outputs[0].data || pair.dim(-1) != kPairWidth) return cudaErrorNotSupported;
  return OutputLayer::launch(outer_output_kernel, call, outer.count(0) / (kFactor * kFactor), outer.as(),
                             call.inputs[3].as<float>(), call.inputs[4].as<int>(), unsigned(pair.dim(1)), pair.as());
}

}  // namespace parafold

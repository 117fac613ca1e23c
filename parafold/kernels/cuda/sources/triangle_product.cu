// The two ends of the triangle product. Between them is a batched matrix product, which wants the channels outermost.
#include "row_layer.cuh"

namespace parafold {
namespace {

// Transposes an 8 x 8 block that a warp holds one word a lane.
PARAFOLD_INLINE uint32_t transposed_block(uint32_t word) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(word));
  return word;
}

// A matrix [channels, rows], of which a lane moves four rows of one channel at a time. Rows are a multiple of 4.
struct ChannelsFirst {
  size_t own, stride;
  bool exists;

  PARAFOLD_INLINE ChannelsFirst(const Rows& rows, unsigned count) : stride(count) {
    const unsigned row = rows.warp_start + 4 * lane_in_quad();
    exists = row < count;
    own = shuffled(quad()) * stride + min(row, count - 4);
  }

  PARAFOLD_INLINE size_t at(int p, int block) const { return own + (p * kPanel + shuffled(8 * block)) * stride; }

  PARAFOLD_INLINE void store(uint16_t* matrix, int p, const Panel& panel) const {
#pragma unroll
    for (int block = 0; block < 8; ++block) {
      const uint2 four = {transposed_block(panel.words[2 * block]), transposed_block(panel.words[2 * block + 1])};
      if (exists) *reinterpret_cast<uint2*>(matrix + at(p, block)) = four;
    }
  }

  template <int kPanels>
  PARAFOLD_INLINE void load(Panel (&x)[kPanels], const uint16_t* matrix) const {
#pragma unroll
    for (int i = 0; i < 8 * kPanels; ++i) {
      const uint2 four = *reinterpret_cast<const uint2*>(matrix + at(i / 8, i % 8));
      x[i / 8].words[i % 8 * 2] = four.x, x[i / 8].words[i % 8 * 2 + 1] = four.y;
    }
#pragma unroll
    for (int i = 0; i < 16 * kPanels; ++i) x[i / 16].words[i % 16] = transposed_block(x[i / 16].words[i % 16]);
  }
};

// mask * linear(norm(x)) * sigmoid(linear(norm(x))), for the left factor and then the right.
// Chunks: for each 64 columns, the gate's and then the value's. Vectors: norm, gate biases, value biases.
template <class L>
__global__ void __launch_bounds__(L::kThreads, 1)
    triangle_factors_kernel(LayerInputs inputs, const uint16_t* x, const uint8_t* mask, uint16_t* left,
                            uint16_t* right) {
  L layer(inputs);
  const float *gate_bias = layer.vectors + 2 * L::kWidth, *value_bias = gate_bias + 2 * L::kWidth;
  layer.for_each([&](const Rows& rows, const Rows& next) {
    Panel normalised[L::kPanels];
    rows.load(normalised, x);
    const bool is_unmasked[2] = {mask[rows.index[0]] != 0, mask[rows.index[1]] != 0};
    layer_norm(normalised, layer.vectors);
    const ChannelsFirst channels(rows, inputs.rows);
#pragma unroll 1
    for (int p = 0; p < 2 * L::kPanels; ++p) {
      if (p == 2 * L::kPanels - 2) next.prefetch<L::kWidth>(x);
      PanelSums gate = sums_of(gate_bias + p * kPanel);
      layer.weights.narrow(gate, normalised);
      PanelSums value = sums_of(value_bias + p * kPanel);
      layer.weights.narrow(value, normalised);
      Panel factor = value.map([&](float number, int i, int) { return number * sigmoid(gate.sums[i]); }).pack();
      factor.keep_rows(is_unmasked);
      channels.store(p < L::kPanels ? left : right, p % L::kPanels, factor);
    }
  });
}

// x + sigmoid(linear(norm(x))) * linear(norm(product)).
// Chunks: the gate's columns, then the output's. Vectors: norm of x, norm of the product, gate bias, output bias.
template <class L>
__global__ void __launch_bounds__(L::kThreads, 1)
    triangle_output_kernel(LayerInputs inputs, const uint16_t* x, const uint16_t* product, uint16_t* y) {
  L layer(inputs);
  const float *gate_bias = layer.vectors + 4 * L::kWidth, *output_bias = gate_bias + L::kWidth;
  layer.template for_each<kBackwards>([&](const Rows& rows, const Rows& next) {
    Panel normalised[L::kPanels], gates[L::kPanels];
    rows.load(normalised, x);
    // Between them, the threads of a warp group cover the 128 bytes that its rows take in each channel.
    const unsigned group_start = rows.warp_start / kGroupRows * kGroupRows;
    for (int i = threadIdx.x % kGroupThreads; i < 2 * L::kWidth && group_start < inputs.rows; i += kGroupThreads) {
      prefetch_to_l2(product + size_t{inputs.rows} * (i / 2) + min(group_start + i % 2 * 32, inputs.rows - 1));
    }
    layer_norm(normalised, layer.vectors);
#pragma unroll
    for (int p = 0; p < L::kPanels; ++p) {
      PanelSums gate = sums_of(gate_bias + p * kPanel);
      layer.weights.narrow(gate, normalised);
      gates[p] = gate.map([](float logit, int, int) { return sigmoid(logit); }).pack();
    }
    ChannelsFirst(rows, inputs.rows).load(normalised, product);
    layer_norm(normalised, layer.vectors + 2 * L::kWidth);
    next.prefetch<L::kWidth>(x);
#pragma unroll
    for (int p = 0; p < L::kPanels; ++p) {
      Panel residual = rows.load_panel<L::kWidth>(x, p);
      PanelSums output = sums_of(output_bias + p * kPanel);
      layer.weights.narrow(output, normalised);
      const PanelSums gate = sums_of(gates[p]);
      output.map([&](float number, int i, int) { return number * gate.sums[i]; });
      rows.store_panel<L::kWidth>(y, p, output.add(residual).pack());
    }
  });
}

template <int kWidth>
cudaError_t launch_factors(const Call& call) {
  using L = RowLayer<kWidth, 4 * kWidth / kPanel, 6 * kWidth, 4>;
  const Buffer& x = call.inputs[1];
  return L::launch(triangle_factors_kernel<L>, call, x.count(1), x.as(), call.inputs[2].as<uint8_t>(),
                   call.outputs[0].as(), call.outputs[1].as());
}

template <int kWidth>
cudaError_t launch_output(const Call& call) {
  using L = RowLayer<kWidth, 2 * kWidth / kPanel, 6 * kWidth, (kWidth == 64 ? 4 : 3)>;
  const Buffer& x = call.inputs[1];
  return L::launch(triangle_output_kernel<L>, call, x.count(1), x.as(), call.inputs[2].as(), call.outputs[0].as());
}

bool is_supported(const Buffer& x) { return (x.dim(-1) == 64 || x.dim(-1) == 128) && x.count(1) % 4 == 0; }

}  // namespace

// Inputs: layer, x, mask. Outputs: left and right.
cudaError_t triangle_factors(const Call& call) {
  if (!is_supported(call.inputs[1])) return cudaErrorNotSupported;
  return call.inputs[1].dim(-1) == 64 ? launch_factors<64>(call) : launch_factors<128>(call);
}

// Inputs: layer, x, product. The output may be x itself.
cudaError_t triangle_output(const Call& call) {
  if (!is_supported(call.inputs[1])) return cudaErrorNotSupported;
  return call.inputs[1].dim(-1) == 64 ? launch_output<64>(call) : launch_output<128>(call);
}

}  // namespace parafold

// Softmax attention with a key mask and a bias that all rows of the batch share.
//
// A block takes one head of one row, and 64 queries for each of its warp groups. It walks over the keys in tiles of 64
// with an online softmax. With heads this narrow, the softmax's latency is the limit and not the products, so the
// kernel is kept to 80 registers, which lets three blocks share a multiprocessor.
#include "head_tiles.cuh"
#include "panel.cuh"
#include "ring.cuh"

namespace parafold {
namespace {

constexpr int kGroups = 2, kBlocksPerSm = PARAFOLD_ARCH == 90 ? 3 : 2, kStages = 4;
constexpr int kThreads = kGroups * kGroupThreads, kQueries = kGroups * kGroupRows;
constexpr int kNeighbours = 16;  // rows that run together and read the same bias, which need not fit in the L2 cache
constexpr float kLog2E = 1.4426950409f;
// Weights are taken relative to a reference logit, which is raised only once a weight would exceed 2^kSlack.
constexpr float kNoReference = -1e30f, kSlack = 8;

template <class T, int kWidth, bool kHasBias>
class Attention {
  using Shape = Tile<kWidth>;

  struct Storage {
    char keys[kStages][Shape::kBytes], values[kStages][Shape::kBytes];
    char queries[kGroups * Shape::kBytes];
    Ring<kStages> tiles;
    Ring<1> query_signal;
    uint2 mask_bits[1];  // continues for every tile
  };

 public:
  struct Problem {
    HeadSource<kWidth, kQueries> query;  // [batches * rows, length, heads, width], as is the output
    HeadSource<kWidth, kPanel> key, value;
    const uint8_t* key_mask;  // [batches * rows, length]
    const uint4* bias;        // [batches, heads, strips of 16 queries, tiles, 4, lane]: the words of a Panel
    uint16_t* output;
    int rows, strips, tiles;

    dim3 blocks() const {
      const int query_blocks = (key.length + kQueries - 1) / kQueries;
      return dim3(kNeighbours * key.heads * query_blocks, (rows + kNeighbours - 1) / kNeighbours, key.rows / rows);
    }
    int shared_bytes() const { return sizeof(Storage) + tiles * sizeof(uint2); }
  };

  PARAFOLD_INLINE Attention(const Problem& problem, char* memory)
      : p(problem),
        shared(*reinterpret_cast<Storage*>(memory)),
        head(blockIdx.x / kNeighbours % p.key.heads),
        first_query(blockIdx.x / kNeighbours / p.key.heads * kQueries),
        row(blockIdx.z * p.rows + blockIdx.y * kNeighbours + blockIdx.x % kNeighbours),
        group(warp() / 4) {}

  PARAFOLD_INLINE void run() {
    if (row >= (blockIdx.z + 1) * p.rows) return;
    if (warp() == 0) start_copies();
    const int strip = min(first_query / 16 + static_cast<int>(threadIdx.x) / 32, p.strips - 1);
    const size_t first_panel = ((size_t{blockIdx.z} * p.key.heads + head) * p.strips + strip) * p.tiles;
    const uint4* next_bias = p.bias + first_panel * 4 * 32 + lane();
    Panel bias;
    if constexpr (kHasBias) load_bias(bias, next_bias);
    const int tiles = max(read_mask(), min(kStages, p.tiles));  // all that were started must be waited for
    const int busy_groups = min(kGroups, (p.key.length - first_query + kGroupRows - 1) / kGroupRows);
    if (group >= busy_groups) return;

    shared.query_signal.wait_until_full(0);
#pragma unroll 1
    for (int tile = 0; tile < tiles; ++tile) {
      const unsigned stage = static_cast<unsigned>(tile) % kStages;
      shared.tiles.wait_until_full(tile);
      PanelSums logits;
      if constexpr (kHasBias) {
        logits.set<T>(bias);
        if (tile + 1 < tiles) load_bias(bias, next_bias);
      }
      multiply_keys(logits, shared_address(shared.keys[stage]));
      apply_mask(logits, mask_bits()[tile]);
      raise_reference(logits);
      add_values(logits, shared_address(shared.values[stage]));
      if (tile + kStages < tiles && shared.tiles.release(tile, 4 * busy_groups)) copy_tile(tile + kStages);
    }
    write_output();
  }

 private:
  const Problem& p;
  Storage& shared;
  const int head, first_query, row, group;

  // For the lane's two queries. The reference is an exponent of two, and the total covers the lane's own keys.
  float output[kWidth / 2] = {}, reference[2] = {kNoReference, kNoReference}, total[2] = {};

  PARAFOLD_INLINE uint2* mask_bits() const { return shared.mask_bits; }

  // By one whole warp, as is `start_copies`.
  PARAFOLD_INLINE void copy_tile(unsigned tile) {
    shared.tiles.fill(tile, p.key.kBytes + p.value.kBytes, [&](uint32_t signal) {
      p.key.copy(shared_address(shared.keys[tile % kStages]), signal, row, tile * kPanel, head);
      p.value.copy(shared_address(shared.values[tile % kStages]), signal, row, tile * kPanel, head);
    });
  }

  PARAFOLD_INLINE void start_copies() {
    shared.tiles.initialise();
    shared.query_signal.initialise();
    __syncwarp();
    shared.query_signal.fill(0, p.query.kBytes, [&](uint32_t signal) {
      p.query.copy(shared_address(shared.queries), signal, row, first_query, head);
    });
#pragma unroll 1
    for (int tile = 0; tile < min(kStages, p.tiles); ++tile) copy_tile(tile);
  }

  // Stores one bit per key, and returns the number of tiles up to the last unmasked key. Includes a barrier.
  PARAFOLD_INLINE int read_mask() {
    uint32_t* words = reinterpret_cast<uint32_t*>(mask_bits());
    constexpr int kAtOnce = 2;  // loads in flight
#pragma unroll 1
    for (int first = threadIdx.x; first < p.tiles * kPanel; first += kAtOnce * kThreads) {
      uint8_t is_unmasked[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int key = first + i * kThreads;
        is_unmasked[i] = key < p.key.length ? p.key_mask[size_t(row) * p.key.length + key] : 0;
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int key = first + i * kThreads;
        const uint32_t word = __ballot_sync(kAllLanes, is_unmasked[i]);
        if (lane() == 0 && key < p.tiles * kPanel) words[key / 32] = word;
      }
    }
    __syncthreads();
    int tiles = 0;
#pragma unroll 1
    for (int i = lane(); i < 2 * p.tiles; i += 32) tiles = words[i] ? i / 2 + 1 : tiles;
    return __reduce_max_sync(kAllLanes, tiles);
  }

  static PARAFOLD_INLINE void load_bias(Panel& bias, const uint4*& source) {
#pragma unroll
    for (int i = 0; i < 16; i += 4, source += 32) {
      const uint4 four = __ldg(source);
      bias.words[i] = four.x, bias.words[i + 1] = four.y, bias.words[i + 2] = four.z, bias.words[i + 3] = four.w;
    }
  }

  // Adds to the bias, if there is one.
  PARAFOLD_INLINE void multiply_keys(PanelSums& logits, uint32_t keys) const {
    constexpr int kSteps = (kWidth + 15) / 16;
    const uint32_t queries = shared_address(shared.queries) + group * Shape::kBytes;
    if constexpr (kHasBias) pin(logits.sums);
    if constexpr (PARAFOLD_WGMMA && kWidth > 8) {  // saves the queries' registers
      begin_products();
      multiply_shared<T, Keys<kWidth>, kHasBias>(logits.sums, queries, keys, 0);
      if constexpr (kSteps > 1) multiply_shared<T, Keys<kWidth>>(logits.sums, queries, keys, 1);
    } else {
      uint32_t query[4 * kSteps];
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        const int vector = threadIdx.x / 32 % 4 * 16 + lane() % 16, piece = kWidth == 8 ? 0 : 2 * step + lane() / 16;
        load_four_blocks<false>(query + 4 * step, queries + Shape::at(vector, piece));
      }
      if constexpr (kWidth == 8) query[2] = query[3] = 0;
      pin(query);
      begin_products();
      multiply<T, Keys<kWidth>, kHasBias>(logits.sums, query, keys, 0);
      if constexpr (kSteps > 1) multiply<T, Keys<kWidth>>(logits.sums, query + 4, keys, 1);
    }
    commit_products();
    wait_for_products();
    pin(logits.sums);
  }

  static PARAFOLD_INLINE void apply_mask(PanelSums& logits, uint2 bits) {
    if (__all_sync(kAllLanes, (bits.x & bits.y) == ~0u)) return;
    const uint32_t own[2] = {bits.x >> 2 * lane_in_quad(), bits.y >> 2 * lane_in_quad()};
    logits.map([&](float logit, int i, int) { return own[i / 16] >> (i / 4 % 4 * 8 + i % 2) & 1 ? logit : -INFINITY; });
  }

  PARAFOLD_INLINE void raise_reference(PanelSums& logits) {
    float largest[2] = {logits.sums[0], logits.sums[2]}, factor[2];
    logits.map([&](float logit, int i, int query) {
      if (i != 2 * query) largest[query] = fmaxf(largest[query], logit);
      return logit;
    });
    const float excess = fmaxf(fmaf(largest[0], kLog2E, -reference[0]), fmaf(largest[1], kLog2E, -reference[1]));
    if (!__any_sync(kAllLanes, excess > kSlack)) return;
#pragma unroll
    for (int query = 0; query < 2; ++query) {
      const float raised = fmaxf(reference[query], quad_max(largest[query]) * kLog2E);
      factor[query] = fast_exp2(reference[query] - raised);
      reference[query] = raised;
      total[query] *= factor[query];
    }
#pragma unroll
    for (int i = 0; i < kWidth / 2; ++i) output[i] *= factor[i / 2 % 2];
  }

  PARAFOLD_INLINE void add_values(PanelSums& logits, uint32_t values) {
    logits.map([&](float logit, int, int query) {
      const float weight = fast_exp2(fmaf(logit, kLog2E, -reference[query]));
      total[query] += weight;
      return weight;
    });
    Panel weights = logits.pack<T>();
    pin(total);
    pin(weights.words);
    pin(output);
    begin_products();
#pragma unroll
    for (int step = 0; step < 4; ++step) multiply<T, Values<kWidth>>(output, weights.words + 4 * step, values, step);
    commit_products();
    wait_for_products();
    pin(output);
  }

  // By way of the warp's own queries in shared memory, so that every lane stores 16 bytes.
  PARAFOLD_INLINE void write_output() const {
    const int warp_start = threadIdx.x / 32 * 16;
    const float sums[2] = {quad_sum(total[0]), quad_sum(total[1])};
#pragma unroll
    for (int i = 0; i < kWidth / 4; ++i) {
      const float scale = sums[i % 2] == 0 ? 0 : __fdividef(1, sums[i % 2]);
      char* piece = shared.queries + Shape::at(warp_start + quad() + i % 2 * 8, i / 2);
      reinterpret_cast<uint32_t*>(piece)[lane_in_quad()] = T::pack(output[2 * i] * scale, output[2 * i + 1] * scale);
    }
    __syncwarp();
#pragma unroll
    for (int first = 0; first < 16 * Shape::kPieces; first += 32) {
      const int i = first + lane(), vector = warp_start + i / Shape::kPieces, piece = i % Shape::kPieces;
      if (i >= 16 * Shape::kPieces || first_query + vector >= p.key.length) continue;
      const size_t query = size_t(row) * p.key.length + first_query + vector;
      reinterpret_cast<uint4*>(p.output + (query * p.key.heads + head) * kWidth)[piece] =
          *reinterpret_cast<const uint4*>(shared.queries + Shape::at(vector, piece));
    }
  }
};

template <class A>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    attention_kernel(const __grid_constant__ typename A::Problem p) {
  extern __shared__ __align__(1024) char shared[];
  A(p, shared).run();
}

template <class T, int kWidth, bool kHasBias>
cudaError_t launch_attention(const Call& call) {
  using A = Attention<T, kWidth, kHasBias>;
  typename A::Problem p{};
  for (const cudaError_t status :
       {p.query.describe(call.inputs[0]), p.key.describe(call.inputs[1]), p.value.describe(call.inputs[2])}) {
    if (status != cudaSuccess) return status;
  }
  const int batches = kHasBias ? call.inputs[4].count(4) : 1;  // more than one under vmap
  p.key_mask = call.inputs[3].as<uint8_t>(), p.bias = call.inputs[4].as<uint4>(), p.output = call.outputs[0].as();
  p.rows = p.key.rows / batches, p.strips = (p.key.length + 15) / 16, p.tiles = (p.key.length + kPanel - 1) / kPanel;
  return launch(attention_kernel<A>, call, p.blocks(), kThreads, p.shared_bytes(), p);
}

template <class T, bool kHasBias>
cudaError_t choose_width(const Call& call) {
  switch (call.inputs[0].dim(-1)) {
    case 8:
      return launch_attention<T, 8, kHasBias>(call);
    case 16:
      return launch_attention<T, 16, kHasBias>(call);
    case 32:
      return launch_attention<T, 32, kHasBias>(call);
    default:
      return cudaErrorNotSupported;
  }
}

}  // namespace

// Inputs: query, key, value, key mask, and perhaps the bias.
cudaError_t attention(const Call& call) {
  const bool has_bias = call.input_count == 5;
  if (call.inputs[0].is_half) return has_bias ? choose_width<Half, true>(call) : choose_width<Half, false>(call);
  return has_bias ? choose_width<Bfloat16, true>(call) : choose_width<Bfloat16, false>(call);
}

}  // namespace parafold

// Softmax attention in base two, with a key mask and a bias that all rows of the batch share.
//
// A task is 128 queries of one head, in a few rows that share each load of the bias. Each warp group of a block takes
// 64 of them and walks over the keys in tiles of 64. One more group only copies, and runs ahead into the block's next
// task. With heads this narrow the limit is not the products but the instructions around them, and it takes six
// groups to hide their latency.
#include <algorithm>

#include "head_tiles.cuh"
#include "ring.cuh"
#include "softmax.cuh"

namespace parafold {
namespace {

constexpr bool kIsHopper = PARAFOLD_ARCH == 90;  // others may have as little as 99 KiB for a block
constexpr int kRows = kIsHopper ? 3 : 2, kStages = kIsHopper ? 3 : 2;
constexpr int kQueries = 2 * kGroupRows, kStrips = kQueries / 16;  // a strip is one warp's queries
constexpr int kWarps = kRows * kStrips, kThreads = 32 * kWarps + kGroupThreads;
constexpr int kBiasBytes = kQueries * kPanel * 2;
constexpr int kLeastTiles = 2;  // so that copies run less than two tasks ahead: the queries have two buffers
constexpr int kNeighbours = 8;  // tasks that run together and read the same bias, if it is too large for the L2 cache
constexpr int64_t kLargeBias = 16 << 20;  // bytes
constexpr uint32_t kTwoKeys = 0x0101;     // of the mask, when both are present
constexpr int kLongTask = 32;             // tiles. Longer tasks get a block each, which keeps neighbours in step.

// Exact while the dividend times the divisor is below 2^31.
struct Divisor {
  unsigned value, reciprocal;

  static Divisor of(unsigned value) { return {value, ((1u << 31) - 1) / value + 1}; }

  // Divides `number` in place.
  PARAFOLD_INLINE unsigned take_remainder(unsigned& number) const {
    const unsigned dividend = number;
    number = __umulhi(2 * dividend, reciprocal);
    return dividend - number * value;
  }
};

template <class T, int kWidth, bool kHasBias>
class Attention {
  using Shape = Tile<kWidth>;

  struct Storage {
    char keys[kStages][kRows][Shape::kBytes], values[kStages][kRows][Shape::kBytes];
    uint4 ones[kIsHopper ? sizeof(values) / 16 : 1];
    char queries[2][kRows][kQueries / kGroupRows][Shape::kBytes];
    uint4 biases[kStages][kHasBias ? kBiasBytes / 16 : 1];
    uint16_t masks[kStages][kRows][kPanel / 2];  // a byte for each key
    Ring<kStages> ring;
    Barrier is_empty[kStages];
  };

  struct Task {
    int row, head, query_block;  // the row counts within the batch
  };

 public:
  static constexpr int kSharedBytes = sizeof(Storage);

  struct Problem {
    HeadSource<kWidth, kQueries, kRows> query;  // [batches * rows, length, heads, width], as is the output
    HeadSource<kWidth, kPanel, kRows> key, value;
    const uint8_t* key_mask;  // [batches * rows, tiles * 64]
    const char* bias;         // [batches, heads, query blocks, tiles, strips, 4, lane]: the words of a Panel
    uint32_t* output;
    Divisor neighbours, query_blocks, heads;
    int rows, tiles;
    unsigned tasks;  // of one batch
  };

  PARAFOLD_INLINE Attention(const Problem& problem, char* memory)
      : p(problem),
        shared(*static_cast<Storage*>(pinned(memory))),
        own_row(warp() / kStrips),
        strip(warp() % kStrips) {}

  PARAFOLD_INLINE void run() {
    for (int i = threadIdx.x; i < sizeof(shared.ones) / 16; i += kThreads) {
      shared.ones[i] = {T::kOnes, T::kOnes, T::kOnes, T::kOnes};
    }
    if (threadIdx.x < kStages) shared.is_empty[threadIdx.x].initialise(kWarps);
    publish_to_tensor_cores();
    shared.ring.initialise();
    __syncthreads();
    // All groups start with 72 registers, and a multiprocessor has no more to give.
    if (own_row == kRows) {
      give_up_registers<24>();
      if (strip < kStages) keep_filled(strip);
    } else {
      take_registers<80>();
      unsigned stage = 0, lap = 0;
#pragma unroll 1
      for (unsigned turn = 0; index_of(turn) < p.tasks; ++turn) attend(turn, stage, lap);
    }
  }

 private:
  const Problem& p;
  Storage& shared;
  const int own_row, strip;
  const int own_lane = pinned(lane());
  const uint32_t identity = pinned(quad() / 2 == lane_in_quad() ? T::kOnes & 0xffffu << quad() % 2 * 16 : 0);  // 8 x 8

  // A block's turns count its own tasks.
  static PARAFOLD_INLINE unsigned index_of(unsigned turn) { return blockIdx.x + turn * gridDim.x; }

  PARAFOLD_INLINE Task task_of(unsigned turn) const {
    unsigned rest = index_of(turn);
    const unsigned neighbour = p.neighbours.take_remainder(rest);
    const int query_block = p.query_blocks.take_remainder(rest), head = p.heads.take_remainder(rest);
    return {static_cast<int>(rest * p.neighbours.value + neighbour) * kRows, head, query_block};
  }

  // The batch's last row stands for those past its end.
  PARAFOLD_INLINE int array_row(int row) const { return blockIdx.y * p.rows + min(row, p.rows - 1); }

  // By one whole warp for each stage.
  PARAFOLD_INLINE void keep_filled(unsigned stage) {
    unsigned turn = 0;
#pragma unroll 1
    for (int tile = stage, lap = 0;; tile += kStages, ++lap) {
      while (tile >= p.tiles) tile -= p.tiles, ++turn;
      if (index_of(turn) >= p.tasks) return finish_copies();
      const Task task = task_of(turn);
      if (lap) shared.is_empty[stage].wait(lap - 1);
      copy_tile(stage, task, turn, tile);
    }
  }

  PARAFOLD_INLINE void copy_tile(unsigned stage, const Task& task, unsigned turn, int tile) {
    const int row = array_row(task.row), first_key = tile * kPanel;
    const int bytes = p.key.kBytes + p.value.kBytes + kRows * kPanel + kHasBias * kBiasBytes;
    shared.ring.fill(stage, bytes + (tile == 0) * p.query.kBytes, [&](uint32_t signal) {
      if (tile == 0) {
        p.query.copy(shared_address(shared.queries[turn % 2]), signal, row, task.query_block * kQueries, task.head);
      }
      p.key.copy(shared_address(shared.keys[stage]), signal, row, first_key, task.head);
      p.value.copy(shared_address(shared.values[stage]), signal, row, first_key, task.head);
      if constexpr (kHasBias) {
        const size_t block = (blockIdx.y * p.heads.value + task.head) * p.query_blocks.value + task.query_block;
        const char* bias = p.bias + (block * p.tiles + tile) * kBiasBytes;
        copy_bytes<kBiasBytes>(shared_address(shared.biases[stage]), bias, signal);
      }
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const uint8_t* mask = p.key_mask + size_t(array_row(task.row + r)) * p.tiles * kPanel + first_key;
        copy_bytes<kPanel>(shared_address(shared.masks[stage][r]), mask, signal);
      }
    });
  }

  PARAFOLD_INLINE void attend(unsigned turn, unsigned& stage, unsigned& lap) {
    const Task task = task_of(turn);
    const int half = strip / 4;
    const bool is_busy = task.query_block * kQueries + half * kGroupRows < p.key.length && task.row + own_row < p.rows;
    const Matrix queries = Matrix::at(shared.queries[turn % 2][own_row][half]);
    Softmax<T, kWidth> softmax;
    PanelSums exponents;
    int tiles_left = __shfl_sync(kAllLanes, p.tiles, 0);

    const auto open_tile = [&] {  // gives the lane's two keys of the mask
      shared.ring.wait_until_full(stage, lap);
      // Volatile, or the compiler reads it only after the bias has arrived.
      const uint32_t two_keys = *static_cast<volatile uint16_t*>(&shared.masks[stage][own_row][own_lane]);
      start_exponents(exponents, softmax.offsets, stage);
      return two_keys;
    };
    const auto add_tile = [&](bool has_masked_keys, bool is_first) {
      const Matrix keys = Matrix::at(shared.keys).next(stage * kRows + own_row, Shape::kBytes);
      add_logits(exponents, queries, keys);
      if (has_masked_keys) apply_mask(exponents, shared.masks[stage][own_row]);
      add_values(softmax, softmax.weigh(exponents, is_first), keys.next(1, sizeof(shared.keys)));
    };
    const auto close_tile = [&] {
      __syncwarp();
      shared.is_empty[stage].arrive_if(own_lane == 0);
      if (++stage == kStages) stage = 0, lap ^= 1;
      --tiles_left;
    };

    bool is_first = true;
#pragma unroll 1
    do {
      const uint32_t two_keys = open_tile();
      if (is_busy && __any_sync(kAllLanes, two_keys)) {
        add_tile(__any_sync(kAllLanes, two_keys != kTwoKeys), is_first);
        is_first = false;
      }
      close_tile();
      // Most tiles are neither first nor masked, and get a loop with fewer branches.
#pragma unroll 1
      while (!is_first && tiles_left && __all_sync(kAllLanes, open_tile() == kTwoKeys)) {
        add_tile(false, false);
        close_tile();
      }
    } while (tiles_left);
    if (is_busy) write_output(softmax, task_of(turn));
  }

  // The bias plus the offsets. A product with the identity widens it and adds them, in one instruction for four
  // numbers. The bias must be finite.
  PARAFOLD_INLINE void start_exponents(PanelSums& exponents, const float (&offsets)[4], unsigned stage) const {
    if constexpr (kHasBias) {
#pragma unroll
      for (int quarter = 0; quarter < 4; ++quarter) {
        const uint4 four = shared.biases[stage][(4 * strip + quarter) * 32 + own_lane];
        const uint32_t words[4] = {four.x, four.y, four.z, four.w};
        multiply_half_block<T>(exponents.sums + 8 * quarter, words, identity, offsets);
        multiply_half_block<T>(exponents.sums + 8 * quarter + 4, words + 2, identity, offsets);
      }
    } else {
#pragma unroll
      for (int i = 0; i < 32; ++i) exponents.sums[i] = offsets[i / 2 % 2 * 2];
    }
  }

  static PARAFOLD_INLINE void add_logits(PanelSums& exponents, Matrix queries, Matrix keys) {
    constexpr int kSteps = (kWidth + 15) / 16;
    pin(exponents.sums);
    if constexpr (PARAFOLD_WGMMA && kWidth > 8) {  // saves the queries' registers
      begin_products();
      multiply_shared<T, Keys<kWidth>>(exponents.sums, queries, keys, 0);
      if constexpr (kSteps > 1) multiply_shared<T, Keys<kWidth>>(exponents.sums, queries, keys, 1);
    } else {
      uint32_t query[4 * kSteps];
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        const int vector = threadIdx.x / 32 % 4 * 16 + lane() % 16, piece = kWidth == 8 ? 0 : 2 * step + lane() / 16;
        load_four_blocks<false>(query + 4 * step, queries.address() + Shape::at(vector, piece));
      }
      if constexpr (kWidth == 8) query[2] = query[3] = 0;
      pin(query);
      begin_products();
      multiply<T, Keys<kWidth>>(exponents.sums, query, keys, 0);
      if constexpr (kSteps > 1) multiply<T, Keys<kWidth>>(exponents.sums, query + 4, keys, 1);
    }
    finish_products(exponents.sums);
  }

  static PARAFOLD_INLINE void apply_mask(PanelSums& exponents, const uint16_t* mask) {
    exponents.map([&](float exponent, int i, int) {
      return mask[i / 4 * 4 + lane_in_quad()] >> i % 2 * 8 & 1 ? exponent : -INFINITY;
    });
  }

  static PARAFOLD_INLINE void add_values(Softmax<T, kWidth>& softmax, Panel weights, Matrix values) {
    using Layout = Values<kWidth, sizeof(Storage::values)>;
    pin(weights.words);
    pin(softmax.sums);
    begin_products();
#pragma unroll
    for (int step = 0; step < 4; ++step) multiply<T, Layout>(softmax.sums, weights.words + 4 * step, values, step);
    finish_products(softmax.sums);
  }

  PARAFOLD_INLINE void write_output(const Softmax<T, kWidth>& softmax, const Task& task) const {
    const int first_query = task.query_block * kQueries + 16 * strip + quad();
    const size_t cell = size_t(array_row(task.row + own_row)) * p.key.length + first_query;
    uint32_t* words = p.output + (cell * p.key.heads + task.head) * (kWidth / 2) + lane_in_quad();
#pragma unroll
    for (int r = 0; r < 2; ++r, words += 8 * p.key.heads * (kWidth / 2)) {
      if (first_query + 8 * r >= p.key.length) return;
      const float *sums = softmax.sums + 2 * r, scale = softmax.scale(r);
#pragma unroll
      for (int at = 0; at < kWidth / 2; at += 4) words[at] = T::pack(sums[at] * scale, sums[at + 1] * scale);
    }
  }
};

template <class A>
__global__ void __launch_bounds__(kThreads, 1) attention_kernel(const __grid_constant__ typename A::Problem p) {
  extern __shared__ __align__(1024) char shared[];
  A(p, shared).run();
}

template <class T, int kWidth, bool kHasBias>
cudaError_t launch_attention(const Call& call) {
  using A = Attention<T, kWidth, kHasBias>;
  typename A::Problem p{};
  int multiprocessors = 0;
  for (const cudaError_t status : {p.query.describe(call.inputs[0]), p.key.describe(call.inputs[1]),
                                   p.value.describe(call.inputs[2]), count_multiprocessors(multiprocessors)}) {
    if (status != cudaSuccess) return status;
  }
  const int batches = kHasBias ? call.inputs[4].count(4) : 1;  // more than one under vmap
  p.key_mask = call.inputs[3].as<uint8_t>(), p.bias = call.inputs[4].as<char>();
  p.output = call.outputs[0].as<uint32_t>();
  p.rows = p.key.rows / batches, p.tiles = call.inputs[3].dim(-1) / kPanel;
  p.heads = Divisor::of(p.key.heads), p.query_blocks = Divisor::of((p.key.length + kQueries - 1) / kQueries);
  p.neighbours = Divisor::of(kHasBias && 2 * call.inputs[4].count(0) / batches > kLargeBias ? kNeighbours : 1);
  const int64_t bands = (p.rows - 1) / (p.neighbours.value * kRows) + 1;
  const int64_t tasks = bands * p.heads.value * p.query_blocks.value * p.neighbours.value;
  const int64_t largest_divisor = std::max({p.neighbours.value, p.query_blocks.value, p.heads.value});
  if (p.tiles < kLeastTiles || tasks * largest_divisor >= 1 << 30) return cudaErrorNotSupported;
  p.tasks = tasks;
  const unsigned blocks = p.tiles > kLongTask ? p.tasks : std::min<unsigned>(p.tasks, multiprocessors);
  return launch(attention_kernel<A>, call, dim3(blocks, batches), kThreads, A::kSharedBytes, p);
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

// Inputs: query, key, value, the key mask in whole tiles, and perhaps the bias. The output may be the query itself.
cudaError_t attention(const Call& call) {
  const bool has_bias = call.input_count == 5;
  if (call.inputs[0].is_half) return has_bias ? choose_width<Half, true>(call) : choose_width<Half, false>(call);
  return has_bias ? choose_width<Bfloat16, true>(call) : choose_width<Bfloat16, false>(call);
}

}  // namespace parafold

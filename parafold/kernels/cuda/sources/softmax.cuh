// The running softmax of a lane's two queries, with their weighted sums of values.
//
// Weights are taken relative to a reference logit, which is set well above the largest so far. It is raised only if a
// logit reaches it, so most tiles check sign bits instead of looking for a maximum, and logits may have any range.
#pragma once

#include "panel.cuh"

namespace parafold {

template <class T, int kWidth>
class Softmax {
  static constexpr float kLog2E = 1.4426950409f;
  static constexpr float kHeadroom = T::kIsHalf ? 4 : 24;  // a new reference gives the largest weight 2^-kHeadroom
  static constexpr float kLowestReference = -32768;        // below it, float32 would lose the digits of later logits

 public:
  // The product of weights and values. A last block of ones among the values gives each lane its queries' totals.
  float sums[kWidth / 2 + 4] = {};

  PARAFOLD_INLINE Panel weigh(PanelSums& logits, bool is_first) {
    uint32_t signs = ~0u;
    logits.map([&](float logit, int, int query) {
      const float exponent = fmaf(logit, kLog2E, -reference[query]);
      signs &= __float_as_uint(exponent);
      return exponent;
    });
    if (is_first || __any_sync(kAllLanes, signs >> 31 == 0)) move_reference(logits, is_first);
    return logits.map([](float exponent, int, int) { return fast_exp2(exponent); }).template pack<T>();
  }

  // Zero for a query that has seen no key.
  PARAFOLD_INLINE float scale(int query) const {
    const float total = sums[kWidth / 2 + 2 * query];
    return total == 0 ? 0 : fast_reciprocal(total);
  }

 private:
  float reference[2] = {};  // exponents of two

  PARAFOLD_INLINE void move_reference(PanelSums& exponents, bool is_first) {
    float rise[2] = {exponents.sums[0], exponents.sums[2]};
    exponents.map([&](float exponent, int i, int query) {
      if (i != 2 * query) rise[query] = fmaxf(rise[query], exponent);
      return exponent;
    });
#pragma unroll
    for (int query = 0; query < 2; ++query) {
      rise[query] = fmaxf(quad_max(rise[query]) + kHeadroom, is_first ? kLowestReference : 0);
      reference[query] += rise[query];
    }
    exponents.map([&](float exponent, int, int query) { return exponent - rise[query]; });
    if (is_first) return;
    const float factors[2] = {fast_exp2(-rise[0]), fast_exp2(-rise[1])};
#pragma unroll
    for (int i = 0; i < kWidth / 2 + 4; ++i) sums[i] *= factors[i / 2 % 2];
  }
};

}  // namespace parafold

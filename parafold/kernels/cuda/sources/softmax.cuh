// The running softmax, in base two, of a lane's two queries, with their weighted sums of values.
//
// Weights are taken relative to a reference logit that lies well above the largest so far. It starts as a guess, which
// the first tile lowers if it must, and is raised only if a logit reaches it. So most tiles check sign bits instead of
// looking for a maximum, and logits may have any range.
#pragma once

#include "panel.cuh"

namespace parafold {

template <class T, int kWidth>
class Softmax {
  static constexpr float kFirstReference = 40, kLeastExponent = -80;  // bfloat16 reaches down to -126
  static constexpr float kHeadroom = T::kIsHalf ? 4 : 24;  // a new reference gives the largest weight 2^-kHeadroom
  static constexpr float kLowestReference = -32768;        // below it, float32 would lose the digits of later logits

 public:
  // The product of weights and values. A last block of ones among the values gives each lane its queries' totals.
  float sums[kWidth / 2 + 4] = {};

  // The references, negated, as one block of sums: twice the first query's, then twice the second's.
  float offsets[4] = {-kFirstReference, -kFirstReference, -kFirstReference, -kFirstReference};

  // `exponents` are the logits plus the offsets.
  PARAFOLD_INLINE Panel weigh(PanelSums& exponents, bool is_first) {
    uint32_t signs = ~0u;
#pragma unroll
    for (int i = 0; i < 32; i += 2) signs = and_bits(signs, exponents.sums[i], exponents.sums[i + 1]);
    // Any one exponent shows how small the largest can be.
    const bool may_vanish = is_first && (T::kIsHalf || fminf(exponents.sums[0], exponents.sums[2]) < kLeastExponent);
    if (__any_sync(kAllLanes, signs >> 31 == 0 || may_vanish)) move_reference(exponents, is_first);
    return exponents.map([](float exponent, int, int) { return fast_exp2(exponent); }).template pack<T>();
  }

  // Zero for a query that has seen no key.
  PARAFOLD_INLINE float scale(int query) const {
    const float total = sums[kWidth / 2 + 2 * query];
    return total == 0 ? 0 : fast_reciprocal(total);
  }

 private:
  PARAFOLD_INLINE void move_reference(PanelSums& exponents, bool is_first) {
    float rise[2] = {exponents.sums[0], exponents.sums[2]};
    exponents.map([&](float exponent, int i, int query) {
      if (i != 2 * query) rise[query] = fmaxf(rise[query], exponent);
      return exponent;
    });
#pragma unroll
    for (int query = 0; query < 2; ++query) {
      rise[query] = fmaxf(quad_max(rise[query]) + kHeadroom, is_first ? kLowestReference : 0);
      offsets[2 * query] -= rise[query], offsets[2 * query + 1] -= rise[query];
    }
    pin(offsets);  // or the compiler keeps one of each two, and copies it for every tile
    exponents.map([&](float exponent, int, int query) { return exponent - rise[query]; });
    if (is_first) return;
    const float factors[2] = {fast_exp2(-rise[0]), fast_exp2(-rise[1])};
#pragma unroll
    for (int i = 0; i < kWidth / 2 + 4; ++i) sums[i] *= factors[i / 2 % 2];
  }
};

}  // namespace parafold

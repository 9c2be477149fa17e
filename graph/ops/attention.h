// ONNX's Attention and RotaryEmbedding. What they compute depends on their inputs' ranks, so they
// stay in the graph until shapes are known; graph/rewrite/expand_attention.h then spells them out.
#pragma once

#include <vector>

#include "graph/operator.h"

namespace nnmux {

// A tensor of [batch, heads, length, depth], or packed as [batch, length, heads * depth].
struct Heads {
  Shape Unpacked() const { return {batch, heads, length, depth}; }
  Shape AsStored() const { return packed ? Shape{batch, length, heads * depth} : Unpacked(); }

  int64_t batch = 0;
  int64_t heads = 0;
  int64_t length = 0;
  int64_t depth = 0;
  bool packed = false;
};

struct AttentionHeads {
  enum Input : size_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };

  int64_t all_keys() const { return past + key.length; }
  Shape Scores() const { return {query.batch, query.heads, query.length, all_keys()}; }

  Heads query;
  Heads key;
  Heads value;
  int64_t past = 0;
};

struct RotaryHeads {
  enum Input : size_t { kData, kCosines, kSines, kPositions };

  Heads data;
  // How many pairs at the start of each head are rotated.
  int64_t pairs = 0;
};

// These check all the shapes of a node's inputs.
absl::StatusOr<AttentionHeads> ResolveAttentionHeads(const Node& node);
absl::StatusOr<RotaryHeads> ResolveRotaryHeads(const Node& node);

void AddAttentionOperators(std::vector<Operator>& operators);

}  // namespace nnmux

// Fuses chains of operators that only move data into single strided copies.
#include <algorithm>
#include <cstdlib>
#include <map>

#include "backends/cpu/rules/movement_compose.h"
#include "backends/cpu/rules/rules.h"
#include "graph/operator.h"

namespace nnmux {
namespace {

// These keep the rule's time linear in the size of any graph. Real chains are far below them.
constexpr size_t kMostRegions = 64;
constexpr size_t kMostUses = 32;

bool Reshapes(const Node* node) {
  return node != nullptr && node->definition != nullptr && node->definition->reshapes;
}

// The regions of a node that this file may rewrite.
std::optional<CopyRegions> FusibleRegions(const Node* node) {
  if (node == nullptr || !node->HasShapes() || node->inputs.size() > kMostRegions ||
      node->outputs.size() > kMostRegions) {
    return std::nullopt;
  }
  std::optional<CopyRegions> regions = RegionsOf(*node);
  if (regions && (regions->empty() || regions->size() > kMostRegions)) return std::nullopt;
  return regions;
}

// The value that first held the bytes of `value`.
Value* BeforeReshapes(Value* value) {
  for (size_t hops = 0; hops < kMostUses && Reshapes(value->producer); ++hops) {
    value = value->producer->inputs[0];
  }
  return value;
}

// The nodes that read the bytes of `value`, under any shape. Nothing if they are too many, or if
// the bytes leave the graph.
std::optional<std::vector<Node*>> ReadersOf(const Value* value) {
  std::vector<Node*> readers;
  std::vector<const Value*> aliases = {value};
  for (size_t next = 0, uses = 0; next < aliases.size(); ++next) {
    const Value* alias = aliases[next];
    uses += alias->consumers.size();
    if (alias->output_uses > 0 || uses > kMostUses) return std::nullopt;
    for (Node* consumer : alias->consumers) {
      if (Reshapes(consumer) && consumer->inputs[0] == alias) {
        aliases.push_back(consumer->output());
      } else if (std::find(readers.begin(), readers.end(), consumer) == readers.end()) {
        readers.push_back(consumer);
      }
    }
  }
  return readers;
}

// Whether only copies read `value`, and `condition` holds for each.
template <typename Condition>
bool OnlyCopiesRead(const Value* value, Condition condition) {
  const std::optional<std::vector<Node*>> readers = ReadersOf(value);
  return readers && !readers->empty() &&
         std::all_of(readers->begin(), readers->end(), [&](const Node* reader) {
           const std::optional<CopyRegions> regions = FusibleRegions(reader);
           return regions && condition(*reader, *regions);
         });
}

// The least distance between two elements that a region reads.
int64_t Sparseness(const CopyRegion& region) {
  int64_t least = 0;
  for (const CopyAxis& axis : region.axes) {
    if (axis.from != 0 && (least == 0 || std::abs(axis.from) < least)) least = std::abs(axis.from);
  }
  return least;
}

// The regions that do the work of `reader` straight from the inputs of `writers`.
std::optional<CopyRegions> Bypass(const CopyRegions& writers, const CopyRegion& reader) {
  // The widest stride that the kernel reads with vectors. Without this bound, a ShuffleNet stage
  // would become ever more and sparser reads of all its earlier blocks.
  constexpr int64_t kVectorStride = 2;
  CopyRegions composed;
  for (const CopyRegion& writer : writers) {
    const size_t before = composed.size();
    if (!ComposeRegions(writer, reader, composed)) return std::nullopt;
    if (writers.size() > 1 && composed.size() > before &&
        Sparseness(composed.back()) >
            std::max({kVectorStride, Sparseness(writer), Sparseness(reader)})) {
      return std::nullopt;
    }
  }
  return composed;
}

// The regions of the copy that makes `value`, if that copy can go: all its readers can bypass it,
// and between them they would not move its elements more often than it does.
std::optional<CopyRegions> RemovableWriters(const Value* value) {
  std::optional<CopyRegions> writers = FusibleRegions(value->producer);
  if (!writers || value->producer->outputs.size() > 1) return std::nullopt;
  int64_t unread = value->count();
  const auto bypasses = [&](const Node& reader, const CopyRegions& regions) {
    // A chain becomes one copy before it is spread over the parts of a Concat or Pad.
    const auto continues_chain = [](const Node&, const CopyRegions& next) {
      return next.size() == 1;
    };
    if (writers->size() > 1 && regions.size() == 1 &&
        OnlyCopiesRead(reader.output(), continues_chain)) {
      return false;
    }
    return std::all_of(regions.begin(), regions.end(), [&](const CopyRegion& region) {
      if (BeforeReshapes(reader.inputs[region.input]) != value) return true;
      unread -= region.count();
      return unread >= 0 && Bypass(*writers, region);
    });
  };
  if (!OnlyCopiesRead(value, bypasses)) return std::nullopt;
  return writers;
}

// A region whose `input` is replaced by the value itself.
struct Move {
  Value* source;
  CopyRegion region;
};

bool MovesNothing(const std::vector<Move>& moves, const Value& output) {
  return std::all_of(moves.begin(), moves.end(), [&](const Move& move) {
    const std::vector<CopyAxis>& axes = move.region.axes;
    return move.source == moves[0].source && move.source->count() == output.count() &&
           move.region.from == move.region.to &&
           std::all_of(axes.begin(), axes.end(), [](const CopyAxis& a) { return a.from == a.to; });
  });
}

// A value like `output`, made of `moves`.
Value* BuildCopy(Builder& builder, const std::vector<Move>& moves, const Value& output) {
  if (moves.empty()) return builder.Constant(Tensor::Copy(output.type, *output.shape, nullptr));
  if (MovesNothing(moves, output)) return builder.Reshape(moves[0].source, *output.shape);
  Values inputs;
  CopyRegions regions;
  for (const Move& move : moves) {
    regions.push_back(move.region);
    regions.back().input = std::find(inputs.begin(), inputs.end(), move.source) - inputs.begin();
    if (regions.back().input == std::ssize(inputs)) inputs.push_back(move.source);
  }
  return AddStridedCopy(builder, std::move(inputs), *output.shape, regions);
}

bool FuseCopies(Builder& builder, Node& node) {
  const std::optional<CopyRegions> regions = FusibleRegions(&node);
  if (!regions) return false;
  bool improves = false;
  std::map<const Value*, std::optional<CopyRegions>> writers;
  std::vector<std::vector<Move>> moves(node.outputs.size());
  for (const CopyRegion& region : *regions) {
    Value* input = node.inputs[region.input];
    const Value* origin = BeforeReshapes(input);
    if (!writers.contains(origin)) writers[origin] = RemovableWriters(origin);
    if (!writers[origin]) {
      moves[region.output].push_back({input, region});
      continue;
    }
    improves = true;
    const std::optional<CopyRegions> composed = Bypass(*writers[origin], region);
    for (const CopyRegion& part : *composed) {
      moves[region.output].push_back({origin->producer->inputs[part.input], part});
    }
  }
  if (node.outputs.size() == 1) {
    improves = improves || MovesNothing(moves[0], *node.output());
  } else {
    // Only a Split that is taken apart can be bypassed one output at a time.
    improves =
        improves || std::any_of(node.outputs.begin(), node.outputs.end(), [](const Value* part) {
          return OnlyCopiesRead(part, [](const Node&, const CopyRegions&) { return true; });
        });
  }
  if (!improves) return false;
  Values results;
  for (size_t index = 0; index < moves.size(); ++index) {
    results.push_back(BuildCopy(builder, moves[index], *node.outputs[index]));
  }
  return builder.Replace(node, results);
}

}  // namespace

void AddMovementFusionRules(Rules& rules) {
  for (const std::string_view op : StridedCopyOperators()) rules.push_back({op, FuseCopies});
  rules.push_back({"Gather", FuseCopies});
}

}  // namespace nnmux

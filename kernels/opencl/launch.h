// How nodes are described as launches of kernels. Nothing here touches a device.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "kernels/opencl/arguments.h"

namespace nnmux::opencl {

// Kernels count in 32 bits. No float tensor has more elements, and scratch memory is held to it.
inline constexpr int64_t kMostElements = int64_t{1} << 30;

// What the choice of kernels depends on.
struct Traits {
  size_t element_bytes() const { return half_storage ? 2 : 4; }

  int compute_units = 1;
  // How many work-items keep the device busy.
  int64_t busy_items = 1;
  bool prefers_local_memory = false;
  bool half_storage = false;
  bool half_arithmetic = false;
};

// Where a kernel finds a tensor.
struct Place {
  enum class Kind {
    kArena,
    kScratch,  // Lasts for one node.
    kTables,
    kWeights,  // Planner::weights[index].
    // Input or output `index` of the graph, as floats: in the client's buffer, or else the arena.
    kPort,
  };

  Kind kind = Kind::kArena;
  size_t index = 0;
  size_t offset = 0;  // In bytes, and a multiple of 16.
};

struct Launch {
  std::string_view kernel;  // For KernelSource().
  std::string options;      // Its macros, as -DNAME=value.
  std::string arguments;    // The bytes of the parameter that follows RANGE.
  std::vector<Place> places;
  int64_t items = 0;
  // Roughly the multiplications that take as long as one work-item. It serves until the launch has
  // been timed.
  double cost = 1;
  // Powers of two. The group is made smaller, down to the least, if the device asks for that.
  int group = 64;
  int least_group = 1;
};

// One way to compute a node.
struct Method {
  std::string name;  // Distinct among the node's methods.
  std::vector<Launch> launches;
  size_t scratch_bytes = 0;
};
// The likely best comes first. At least one has no need of a large group.
using Methods = std::vector<Method>;

template <typename T>
std::string BytesOf(const T& arguments) {
  return {reinterpret_cast<const char*>(&arguments), sizeof(T)};
}

// A constant that the device needs.
struct Weights {
  int64_t count() const;
  // As the device holds them, but for the type.
  std::vector<float> Elements() const;

  Tensor tensor;
  std::optional<PackArguments> packing;
  int64_t packed_batches = 0;
};

// Hands out places to the nodes of one graph, and collects what the device must hold for them.
class Planner {
 public:
  Planner(const Traits& device, const Graph& graph) : traits(device), places(graph.value_count()) {}

  // Any place will do for null, which kernels do not read.
  Place PlaceOf(const Value* value);
  Place Packed(const Tensor& tensor, const PackArguments& packing, int64_t batches);
  template <typename T>
  Place Table(const std::vector<T>& rows) {
    return Table(std::as_bytes(std::span(rows)));
  }

  const Traits traits;
  // By Value::id, for values that are not constant. Set before a node that uses them is planned.
  std::vector<Place> places;
  std::vector<Weights> weights;
  std::vector<std::byte> tables;

 private:
  Place Table(std::span<const std::byte> bytes);
};

// Appends `bytes` to the method's scratch memory.
Place AddScratch(Method& method, size_t bytes);

// `method` as it is, and with other sizes of group. The size is added to each name.
Methods WithGroupSizes(const Method& method);

// For values up to kMostElements. 0 counts as 1.
Divisor DivisorOf(int64_t value);

// Maps an index into `whole` to the offset in `part`, which broadcasts to it, times `scale`.
std::vector<Term> BroadcastTerms(const Shape& whole, const Shape& part, int64_t scale = 1);

inline int QuadsIn(int64_t elements) { return static_cast<int>((elements + 3) / 4); }

}  // namespace nnmux::opencl

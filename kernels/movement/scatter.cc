// Kernels that copy input 0 and then update the rows that an input names.
#include <cmath>

#include "kernels/movement/addressing.h"
#include "kernels/movement/copy.h"

namespace nnmux {
namespace {

using Updater = void (*)(const std::byte* from, int64_t size, std::byte* to);

enum class Reduction { kAdd, kMultiply, kMax, kMin };

// Integers wrap, and a NaN on either side wins.
template <Reduction kReduction, typename T>
T Reduce(T old, T update) {
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if constexpr (kReduction == Reduction::kAdd) {
    return static_cast<T>(static_cast<Wide>(old) + static_cast<Wide>(update));
  } else if constexpr (kReduction == Reduction::kMultiply) {
    return static_cast<T>(static_cast<Wide>(old) * static_cast<Wide>(update));
  } else {
    const bool beats = kReduction == Reduction::kMax ? update > old : update < old;
    return beats || std::isnan(update) ? update : old;
  }
}

template <Reduction kReduction, typename T>
void ReduceRow(const std::byte* from, int64_t size, std::byte* to) {
  const auto* updates = reinterpret_cast<const T*>(from);
  auto* row = reinterpret_cast<T*>(to);
  for (size_t i = 0; i < size / sizeof(T); ++i) row[i] = Reduce<kReduction>(row[i], updates[i]);
}

std::string_view ReductionOf(const Node& node) {
  return node.attributes.String("reduction", "none");
}

Updater ChooseUpdater(const Node& node) {
  std::string_view reduction = ReductionOf(node);
  if (node.output()->type == ElementType::kBool && reduction == "add") reduction = "max";
  if (node.output()->type == ElementType::kBool && reduction == "mul") reduction = "min";
  Updater updater = CopyBytes;
  VisitNativeType(node.output()->type, [&]<typename T>(T) {
    if (reduction == "add") updater = ReduceRow<Reduction::kAdd, T>;
    if (reduction == "mul") updater = ReduceRow<Reduction::kMultiply, T>;
    if (reduction == "max") updater = ReduceRow<Reduction::kMax, T>;
    if (reduction == "min") updater = ReduceRow<Reduction::kMin, T>;
  });
  return updater;
}

absl::Status CheckScatter(const Node& node) {
  return ReductionOf(node) == "none" ? absl::OkStatus() : CheckNativeType(node);
}

// TensorScatter. It has the interface of those in addressing.h.
class CacheAddressing {
 public:
  explicit CacheAddressing(const Node& node)
      : cache_(node.input_shape(0), *AxisOf(node, -2)),
        length_(node.input_shape(1)[*AxisOf(node, -2)]),
        outers_per_batch_(cache_.outer / node.input_shape(0)[0]),
        circular_(node.attributes.String("mode") == "circular") {
    if (node.input(2) != nullptr) starts_.emplace(node, 2);
  }

  int64_t row_length() const { return cache_.inner; }

  template <typename Body>
  void ForEach(const Task& task, int64_t begin, int64_t end, Body body) const {
    ForEachRowPart(begin, end, cache_.inner, [&](int64_t row, int64_t offset, int64_t count) {
      const int64_t outer = row / length_;
      const int64_t batch = outer / outers_per_batch_;
      const int64_t start = starts_ ? starts_->Read(task, batch) : 0;
      if (start < 0 || (!circular_ && start > cache_.extent - length_)) {
        task.Fail(Invalid("write_indices[", batch, "] is ", start, ", expected 0 ",
                          circular_ ? "or more" : Cat("to ", cache_.extent - length_)));
        return false;
      }
      const int64_t place = (start % cache_.extent + row % length_) % cache_.extent;
      body((outer * cache_.extent + place) * cache_.inner + offset, row * cache_.inner + offset,
           count);
      return true;
    });
  }

 private:
  AroundAxis cache_;
  int64_t length_;
  int64_t outers_per_batch_;
  bool circular_;
  std::optional<IndexInput> starts_;
};

// Updates are applied one after another, since two may name the same element.
template <typename Addressing, size_t kUpdates>
absl::StatusOr<Work> ResizeScattering(const Node& node, const Environment& environment) {
  constexpr double kUpdateNanosecondsPerByte = 0.2;
  const CopyRegion whole{.axes = {{node.output()->count(), 1, 1}}};
  Work work{.steps = {CopyStep(node, {whole}, environment)},
            .plain_inputs = {0, kUpdates},
            .write_only_outputs = ReductionOf(node) == "none"};
  const Addressing addressing(node);
  const Updater update = ChooseUpdater(node);
  const auto size = static_cast<int64_t>(SizeOf(node.output()->type));
  const double nanoseconds = kUpdateNanosecondsPerByte * static_cast<double>(size) +
                             kLookupNanoseconds / static_cast<double>(addressing.row_length());
  const auto apply = [=](const Task& task, int64_t begin, int64_t end) {
    const auto* updates = task.input<std::byte>(kUpdates);
    auto* output = task.output<std::byte>();
    addressing.ForEach(task, begin, end, [=](int64_t to, int64_t from, int64_t count) {
      update(updates + from * size, count * size, output + to * size);
    });
  };
  AppendSerialSteps(node.inputs[kUpdates]->count(), nanoseconds, apply, work);
  return work;
}

}  // namespace

void AddScatterKernels(Registry& registry) {
  registry.Add({.op = "ScatterElements",
                .check = CheckScatter,
                .resize = ResizeScattering<ElementAddressing, 2>});
  registry.Add(
      {.op = "ScatterND", .check = CheckScatter, .resize = ResizeScattering<TupleAddressing, 2>});
  registry.Add({.op = "TensorScatter", .resize = ResizeScattering<CacheAddressing, 1>});
}

}  // namespace nnmux

#include "backends/cpu/schedule.h"

#include <cstring>

#include "backends/cpu/arena_layout.h"
#include "backends/cpu/centred_layout.h"
#include "backends/cpu/optimize.h"
#include "graph/growth.h"
#include "kernels/registry.h"
#include "kernels/sharing_tally.h"

namespace nnmux {
namespace {

using Space = Location::Space;

// About 10 GB/s, which a board's memory gives one core.
constexpr double kCopyNanosecondsPerByte = 0.1;
// Each of the pool's threads gets this memory, and no client is charged for it. It holds a few
// rows.
constexpr size_t kMostLocalBytes = size_t{256} << 20;
// Roughly a step with its closure.
constexpr size_t kBytesPerStep = 128;

// Lays the arena out in both ways. Until Finish(), the position of a Location is a block's number.
class Arena {
 public:
  size_t Allocate(size_t bytes) {
    offsets_.push_back(packed_.Allocate(bytes));
    return centred_.Allocate(bytes);
  }
  void Release(size_t block, size_t bytes) {
    packed_.Release(offsets_[block], bytes);
    centred_.Release(block);
  }
  size_t least_size() const { return packed_.size(); }

  void Finish(bool shared, Schedule& schedule) && {
    // Real networks need up to 80% more when centred.
    const bool centre = shared && centred_.size() <= std::min(2 * packed_.size(), kMaxArenaBytes);
    if (centre) offsets_ = centred_.Offsets();
    schedule.arena_bytes = centre ? centred_.size() : packed_.size();
    const auto resolve = [&](Location& location) {
      if (location.space == Space::kArena) location.position = offsets_[location.position];
    };
    for (Location& operand : schedule.operands) resolve(operand);
    for (Schedule::Result& result : schedule.results) resolve(result.location);
    for (Operation& operation : schedule.operations) {
      if (operation.work.scratch_bytes > 0) {
        operation.scratch_offset = offsets_[operation.scratch_offset];
      }
    }
  }

 private:
  ArenaLayout packed_;
  CentredLayout centred_;
  std::vector<size_t> offsets_;
};

// The bytes behind a value and all views of it.
struct Storage {
  Location location;
  size_t bytes = 0;
  int reads_left = 0;     // By kernels, and as a result.
  int output_index = -1;  // One of the request's outputs that it is.
  Storage* private_copy = nullptr;
  bool placed = false;  // It holds a part of the arena.
};

class Scheduler {
 public:
  Scheduler(const Graph& graph, const Environment& environment)
      : environment_(environment), storage_of_(graph.value_count()) {
    for (size_t index = 0; index < graph.inputs().size(); ++index) {
      Storage& storage = StorageOf(graph.inputs()[index]);
      storage.location = {Space::kInput, index};
    }
  }

  absl::StatusOr<Schedule> Run(std::span<Node* const> nodes, const Values& results,
                               ResultsGo destination) && {
    CountReads(nodes, results, destination);
    for (const Node* node : nodes) {
      if (IsView(*node)) continue;
      NNMUX_RETURN_IF_ERROR(AddNode(*node));
    }
    for (size_t index = 0; index < results.size(); ++index) {
      AddResult(index, *results[index], destination);
    }
    std::move(arena_).Finish(/*shared=*/environment_.threads > 1, schedule_);
    return std::move(schedule_);
  }

 private:
  Storage& StorageOf(const Value* value) {
    Storage*& storage = storage_of_[value->id];
    if (storage != nullptr) return *storage;
    storage = &storages_.emplace_back(Storage{.bytes = value->byte_size()});
    if (value->constant) {
      storage->location = {Space::kConstant, schedule_.constants.size()};
      schedule_.constants.push_back(*value->constant);
    }
    return *storage;
  }

  void CountReads(std::span<Node* const> nodes, const Values& results, ResultsGo destination) {
    for (const Node* node : nodes) {
      if (IsView(*node)) {
        storage_of_[node->output()->id] = &StorageOf(node->inputs[0]);
        continue;
      }
      for (const Value* input : node->inputs) {
        if (input != nullptr) ++StorageOf(input).reads_left;
      }
    }
    for (size_t index = 0; index < results.size(); ++index) {
      Storage& storage = StorageOf(results[index]);
      ++storage.reads_left;
      if (destination == ResultsGo::kToOutputs) storage.output_index = static_cast<int>(index);
    }
  }

  absl::Status AddNode(const Node& node) {
    if (!HasOnlyEmptyOutputs(node)) {
      NNMUX_ASSIGN_OR_RETURN(std::shared_ptr<const Kernel> kernel,
                             Registry::Builtin().Prepare(node));
      absl::StatusOr<Work> work = kernel->Resize(node, environment_);
      if (!work.ok()) return WithContext(work.status(), node.Label());
      NNMUX_RETURN_IF_ERROR(CheckMemory(node, *work));
      AddOperation(node, {std::move(kernel), *std::move(work)});
    } else {
      for (const Value* output : node.outputs) PlaceInArena(StorageOf(output));
    }
    for (const Value* input : node.inputs) {
      if (input != nullptr) --StorageOf(input).reads_left;
    }
    for (const Values& values : {node.inputs, node.outputs}) {
      for (const Value* value : values) {
        if (value != nullptr && StorageOf(value).reads_left == 0) Release(StorageOf(value));
      }
    }
    return arena_.least_size() > kMaxArenaBytes ? TooLarge(node) : absl::OkStatus();
  }

  static absl::Status CheckMemory(const Node& node, const Work& work) {
    if (work.scratch_bytes > kMaxArenaBytes) return TooLarge(node);
    if (work.local_bytes > kMostLocalBytes) {
      return OverLimit(node.Label(), ": one task needs ", work.local_bytes >> 20,
                       " MiB, over the limit of ", kMostLocalBytes >> 20);
    }
    GrowthLimit::Count(work.steps.size() * kBytesPerStep);
    return WithContext(GrowthLimit::Check(), node.Label());
  }

  static absl::Status TooLarge(const Node& node) {
    return OverLimit(node.Label(), ": working memory is over the limit of ", kMaxArenaBytes >> 30,
                     " GiB");
  }

  void AddOperation(const Node& node, Operation operation) {
    operation.report = {node.name, node.op};
    std::vector<Location> inputs(InputSlots(node));
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const Value* input = node.inputs[index];
      if (input == nullptr) continue;
      inputs[index] = LocateInput(*input, operation.work.plain_inputs.Has(index));
      if (!input->constant && !input->packed)
        operation.report.input_shapes.push_back(*input->shape);
    }
    std::vector<Location> outputs;
    for (const Value* output : node.outputs) {
      Storage& storage = StorageOf(output);
      const bool only_an_output = storage.output_index >= 0 && storage.reads_left == 1;
      if (only_an_output && operation.work.write_only_outputs) {
        storage.location = {Space::kOutput, static_cast<size_t>(storage.output_index)};
      } else {
        PlaceInArena(storage);
      }
      outputs.push_back(storage.location);
      operation.report.output_shapes.push_back(*output->shape);
    }
    if (const size_t bytes = operation.work.scratch_bytes; bytes > 0) {
      operation.scratch_offset = arena_.Allocate(bytes);
      arena_.Release(operation.scratch_offset, bytes);
    }
    Append(std::move(operation), inputs, outputs);
  }

  Location LocateInput(const Value& input, bool plain) {
    Storage& storage = StorageOf(&input);
    if (plain || storage.location.space != Space::kInput) return storage.location;
    if (storage.private_copy == nullptr) {
      storage.private_copy = &storages_.emplace_back(Storage{.bytes = storage.bytes});
      PlaceInArena(*storage.private_copy);
      AddCopy("nnmux::CopyInput", input, storage.location, storage.private_copy->location);
    }
    return storage.private_copy->location;
  }

  void AddResult(size_t index, const Value& value, ResultsGo destination) {
    Location location = StorageOf(&value).location;
    if (destination == ResultsGo::kToOutputs && location.space != Space::kOutput) {
      const Location output{Space::kOutput, index};
      AddCopy("nnmux::CopyOutput", value, std::exchange(location, output), output);
    }
    schedule_.results.push_back({value.type, *value.shape, location});
  }

  void AddCopy(std::string op, const Value& value, Location from, Location to) {
    if (value.count() == 0) return;
    const size_t size = value.byte_size();
    // If a constant repeats every so many bytes, those few stay in the cache and serve for all.
    constexpr int64_t kPeriod = 8192;
    const std::byte* constant = value.constant ? value.constant->data() : nullptr;
    const bool repeats = constant != nullptr && size > kPeriod &&
                         std::memcmp(constant, constant + kPeriod, size - kPeriod) == 0;
    const int64_t period = repeats ? kPeriod : static_cast<int64_t>(size);
    const auto copy_range = [period](const Task& task, int64_t begin, int64_t end) {
      while (begin < end) {
        const int64_t offset = begin < period ? begin : begin % period;
        const int64_t count = std::min(end - begin, period - offset);
        std::memcpy(task.output<std::byte>() + begin, task.input<std::byte>(0) + offset, count);
        begin += count;
      }
    };
    Step copy =
        environment_.ParallelFor(static_cast<int64_t>(size), kCopyNanosecondsPerByte, copy_range);
    Append({.work = Work::Streaming(std::move(copy)),
            .report = {value.name, std::move(op), {*value.shape}, {*value.shape}}},
           {&from, 1}, {&to, 1});
  }

  void Append(Operation operation, std::span<const Location> inputs,
              std::span<const Location> outputs) {
    if (operation.work.steps.empty()) return;
    std::vector<Location>& operands = schedule_.operands;
    operation.first_input = operands.size();
    operands.insert(operands.end(), inputs.begin(), inputs.end());
    operation.first_output = operands.size();
    operands.insert(operands.end(), outputs.begin(), outputs.end());
    for (const Step& step : operation.work.steps) operation.report.tasks += step.tasks;
    schedule_.operations.push_back(std::move(operation));
  }

  void PlaceInArena(Storage& storage) {
    storage.location = {Space::kArena, arena_.Allocate(storage.bytes)};
    storage.placed = true;
  }

  void Release(Storage& storage) {
    Storage& owned = storage.private_copy != nullptr ? *storage.private_copy : storage;
    if (std::exchange(owned.placed, false)) arena_.Release(owned.location.position, owned.bytes);
  }

  const Environment& environment_;
  std::deque<Storage> storages_;
  std::vector<Storage*> storage_of_;
  Arena arena_;
  Schedule schedule_;
};

}  // namespace

absl::StatusOr<Schedule> MakeSchedule(const Graph& graph, std::span<Node* const> nodes,
                                      const Values& results, ResultsGo destination,
                                      const Environment& environment) {
  const SharingTally sharing;
  absl::StatusOr<Schedule> schedule =
      Scheduler(graph, environment).Run(nodes, results, destination);
  if (!schedule.ok() || !sharing.loses()) return schedule;
  return Scheduler(graph, Environment{.threads = 1}).Run(nodes, results, destination);
}

}  // namespace nnmux

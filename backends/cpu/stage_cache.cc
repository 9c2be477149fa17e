#include "backends/cpu/stage_cache.h"

#include <mutex>

#include "graph/growth.h"

namespace nnmux {
namespace {

// Holds MiniLM at some 300 sequence lengths. The newest stage stays whatever its size.
constexpr size_t kMostCachedBytes = size_t{64} << 20;

void Append(std::string& key, const void* data, size_t size) {
  if (size > 0) key.append(static_cast<const char*>(data), size);
}

// The key ends with the deciding inputs' bytes, in order.
absl::Status MakeKey(const Program& program, std::span<const TensorView> inputs, std::string& key) {
  key.clear();
  Append(key, &program.id, sizeof program.id);
  for (const TensorView& input : inputs) {
    key.push_back(static_cast<char>(input.shape.size()));
    Append(key, input.shape.data(), input.shape.size_bytes());
  }
  for (const size_t index : program.deciding_inputs) {
    const TensorView& input = inputs[index];
    if (const absl::Status status = CheckDecidingBytes(input.byte_size()); !status.ok()) {
      return WithContext(status, Quoted(program.graph->inputs()[index]->name));
    }
    Append(key, input.data, input.byte_size());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Stage>> StageCache::Get(const Program& program,
                                                             std::span<const TensorView> inputs,
                                                             std::string& key, bool may_make) {
  NNMUX_RETURN_IF_ERROR(MakeKey(program, inputs, key));
  if (std::shared_ptr<const Stage> found = Find(key); found || !may_make) return found;

  // The stage must be made from the bytes in the key: a client may have changed its own since.
  std::vector<TensorView> settled(inputs.begin(), inputs.end());
  const auto* end = reinterpret_cast<const std::byte*>(key.data() + key.size());
  for (auto index = program.deciding_inputs.rbegin(); index != program.deciding_inputs.rend();
       ++index) {
    settled[*index].data = end -= settled[*index].byte_size();
  }
  NNMUX_ASSIGN_OR_RETURN(Stage stage, MakeStage(program, settled, environment_));
  auto made = std::make_shared<const Stage>(std::move(stage));
  Add({key, made});
  return made;
}

std::shared_ptr<const Stage> StageCache::Find(std::string_view key) {
  const std::lock_guard lock(mutex_);
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->stage;
}

void StageCache::Add(Entry entry) {
  std::list<Entry> evicted;  // Destroyed after the lock is released.
  const std::lock_guard lock(mutex_);
  if (by_key_.contains(entry.key)) return;
  bytes_ += entry.bytes();
  entries_.push_front(std::move(entry));
  by_key_.emplace(entries_.front().key, entries_.begin());
  while (bytes_ > kMostCachedBytes && entries_.size() > 1) {
    bytes_ -= entries_.back().bytes();
    by_key_.erase(entries_.back().key);
    evicted.splice(evicted.end(), entries_, std::prev(entries_.end()));
  }
}

}  // namespace nnmux

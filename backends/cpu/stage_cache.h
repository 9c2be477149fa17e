#pragma once

#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

#include "backends/cpu/stage.h"
#include "exec/inheriting_mutex.h"

namespace nnmux {

// The stages of one model, of which the least recently used make way. Thread-safe.
class StageCache {
 public:
  explicit StageCache(Environment environment) : environment_(environment) {}

  // The stage of `program` for `inputs`. If it is not there, it is made, or without `may_make` the
  // result is null. The deciding inputs are read once. `key` is working memory: when it is reused,
  // finding a stage allocates nothing.
  absl::StatusOr<std::shared_ptr<const Stage>> Get(const Program& program,
                                                   std::span<const TensorView> inputs,
                                                   std::string& key, bool may_make);

 private:
  struct Entry {
    size_t bytes() const { return key.size() + stage->own_bytes; }

    std::string key;
    std::shared_ptr<const Stage> stage;
  };

  std::shared_ptr<const Stage> Find(std::string_view key);
  void Add(Entry entry);

  const Environment environment_;
  InheritingMutex mutex_;
  std::list<Entry> entries_;  // The most recently used first.
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_key_;
  size_t bytes_ = 0;
};

}  // namespace nnmux

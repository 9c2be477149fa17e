#pragma once

#include <chrono>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "daemon/core/reaper.h"
#include "daemon/core/stream.h"

namespace nnmux::oip {

// A stream that clients name in each request, since they have no session to hold it.
struct Sequence {
  // A tenant that had gone would come back with nothing charged.
  std::shared_ptr<Tenant> tenant;
  std::shared_ptr<Stream> stream;
  std::string version;  // Of the model when it started.
  std::chrono::milliseconds idle_timeout;
};

// The open sequences of all front doors. Its thread starts with the first, and sleeps until one is
// due to be forgotten. Thread-safe.
class Sequences {
 public:
  struct Key {
    auto operator<=>(const Key&) const = default;

    std::string tenant;
    std::string model;
    std::string id;
  };

  explicit Sequences(Reaper& reaper) : reaper_(reaper) {}
  ~Sequences();

  // Takes the place of any with that key.
  void Start(const Key& key, std::shared_ptr<const Sequence> sequence);
  // Null if there is none. It is not idle while anybody else holds it.
  std::shared_ptr<const Sequence> Find(const Key& key);
  // Its idle time starts now.
  void Touch(const Key& key);
  // Does nothing if another has taken its place.
  void End(const Key& key, const Sequence& sequence);

 private:
  using Clock = std::chrono::steady_clock;

  struct Entry {
    std::shared_ptr<const Sequence> sequence;
    Clock::time_point due;
  };

  void ForgetIdleOnes();

  Reaper& reaper_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<Key, Entry> entries_;
  Clock::time_point wakes_at_ = Clock::time_point::max();
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace nnmux::oip

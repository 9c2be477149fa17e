#pragma once

#include <condition_variable>
#include <map>
#include <mutex>

#include "backends/worker/protocol.h"

namespace nnmux::worker {

// A worker's end of the control channel, and the cache that lies beyond it. It ends the process
// when the daemon has gone. Thread-safe.
class DaemonLink final : public CompileCache {
 public:
  static void Send(const Packet& packet);
  // The daemon's next call. For one thread, which must keep asking for the cache to work.
  Packet Receive();

  std::optional<std::string> Get(std::string_view key) override;
  void Put(std::string_view key, std::string_view entry) override;

 private:
  // The reply's payload, if it has one.
  UniqueFd Call(Message message, std::string_view payload);

  std::mutex mutex_;
  std::condition_variable replied_;
  uint64_t calls_ = 0;
  std::map<uint64_t, UniqueFd> replies_;
};

}  // namespace nnmux::worker

#pragma once

#include <map>
#include <memory>

#include "daemon/workers/package.h"
#include "daemon/workers/worker_channel.h"
#include "shm/ring.h"

namespace nnmux {

// A buffer that a worker has mapped, until this goes.
struct Lease {
  ~Lease();

  std::weak_ptr<class WorkerProcess> process;
  uint64_t generation = 0;  // The process's.
  uint64_t number = 0;
  std::weak_ptr<const Buffer> buffer;
  std::pair<const Buffer*, bool> key;  // And whether the worker may write.
};

// A worker that has its module open, its rings and its buffers. Thread-safe.
class WorkerProcess : public std::enable_shared_from_this<WorkerProcess> {
 public:
  struct Options {
    std::string owner;
    bool allow_fp16 = false;
    int threads = 1;
    int fifo_priority = 0;
    Packages packages;
    // As an earlier worker said. They decide its lanes.
    Sharing sharing = Sharing::kSlices;
    int cores = 1;
  };

  WorkerProcess(ModuleSpec spec, std::shared_ptr<WorkerChannel> channel);

  // Once, before anything else. Any error is UNAVAILABLE.
  absl::Status Open(const Options& options);

  // Whether Open() failed because the module found no library or device.
  bool lacks_device() const { return lacks_device_; }
  // Unique, and above 0.
  uint64_t generation() const { return generation_; }
  const BackendConfig& config() const { return spec_.config; }
  const DeviceInfo& device() const { return device_; }
  const std::vector<PluginOperator>& operators() const { return operators_; }
  const std::string& sandbox() const { return sandbox_; }
  WorkerChannel& channel() const { return *channel_; }
  ring::Producer& ring(size_t lane) const { return *lanes_[lane].ring; }

  // Calls, and decodes the reply's payload.
  template <typename T>
  absl::StatusOr<T> Ask(worker::Packet call, const WorkerChannel::Task& task,
                        size_t limit = worker::kLargestPayload) const {
    NNMUX_ASSIGN_OR_RETURN(worker::Packet reply, channel_->Call(std::move(call), task));
    absl::StatusOr<T> answer = worker::ReadPayload<T>(std::move(reply.fd), limit);
    // The worker is not to blame if the daemon cannot map its reply.
    if (answer.ok() || absl::IsResourceExhausted(answer.status())) return answer;
    return channel_->Reject(answer.status(), task.suspect);
  }

  // Waits for the worker, unless it has the buffer already.
  absl::StatusOr<std::shared_ptr<const Lease>> Lend(const std::shared_ptr<const Buffer>& buffer,
                                                    bool writable);

  // Moves the worker's thread for a realtime lane to SCHED_FIFO, where that is allowed, or from it.
  void SetRealtime(size_t lane, bool fifo) const;

 private:
  friend struct Lease;

  struct Lane {
    std::unique_ptr<ring::Producer> ring;
    // The reading end, so that ringing for a dead worker raises no SIGPIPE.
    UniqueFd doorbell;
    pid_t thread = 0;
  };

  absl::Status OpenInOrder(const Options& options);
  absl::Status OpenLane(Sharing sharing, const WorkerChannel::Task& task);
  absl::Status CheckDevice(const Options& options);

  const ModuleSpec spec_;
  const std::shared_ptr<WorkerChannel> channel_;
  const uint64_t generation_;
  std::string sandbox_;
  DeviceInfo device_;
  std::vector<PluginOperator> operators_;
  bool lacks_device_ = false;
  std::vector<Lane> lanes_;
  int fifo_priority_ = 0;

  InheritingMutex mutex_;
  std::map<std::pair<const Buffer*, bool>, std::weak_ptr<const Lease>> leases_;
};

// For a model, a plan or a buffer. Unique, and above 0.
uint64_t NewObjectNumber();

}  // namespace nnmux

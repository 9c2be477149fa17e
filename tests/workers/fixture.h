// Workers in this process, with the module of faulty_module.cc.
#pragma once

#include <gmock/gmock.h>

#include <future>

#include "daemon/scheduler/scheduler.h"
#include "daemon/workers/workers.h"
#include "shm/buffer.h"
#include "tests/daemon/process.h"

namespace nnmux::testing {

using namespace std::chrono_literals;

MATCHER_P2(Fails, code, text, "") {
  *result_listener << arg.ToString();
  return arg.code() == code &&
         ::testing::Value(std::string(arg.message()), ::testing::HasSubstr(text));
}

// One float in and one out, each in a buffer of its own.
class Client final : public Request {
 public:
  explicit Client(const Executable& model, Priority priority = Priority::kNormal);
  // Cancels a run in progress.
  ~Client();

  // A negative input sets off the model's `run` action.
  void Start(float value);
  absl::Status Wait();
  bool IsDone() const;
  absl::Status Run(float value);
  // Runs, and checks the answer.
  absl::Status RunWell();
  void Cancel();

  volatile float& input() const;
  volatile float& output() const;

  std::shared_ptr<const Buffer> buffers[2];
  Ticket ticket;
  size_t most_working_bytes = SIZE_MAX;
  const Backend* backend = nullptr;  // For Cancel().

 private:
  std::shared_ptr<const Buffer> BufferAt(const std::byte* address) const override;
  absl::Status ReserveWorkingMemory(size_t bytes) override;
  void Complete(absl::Status status) override;

  TimeAccount account_{std::make_shared<TimeAccount>()};
  std::unique_ptr<Execution> execution_;
  std::promise<absl::Status> promise_;
  std::future<absl::Status> result_;
};

class WorkersTest : public ::testing::Test {
 protected:
  WorkersTest();

  BackendConfig& faulty() { return config_.backends["faulty"]; }
  void Configure() { workers_.Configure(config_); }
  std::shared_ptr<const Backend> Open(const std::string& owner = "alice");

  static Graph ModelOf(Attributes attributes);
  absl::StatusOr<std::shared_ptr<const Executable>> Compile(Attributes attributes,
                                                            const std::string& owner = "alice");
  std::unique_ptr<Client> Bind(Attributes attributes, const std::string& owner = "alice",
                               Priority priority = Priority::kNormal);
  // Has the worker do an action of the module, and gives its outcome or its answer.
  absl::Status Do(const std::string& action, const std::string& owner = "alice");
  std::string Ask(const std::string& action, const std::string& owner = "alice");
  BackendReport Report();

  TempFolder folder_;
  WorkersConfig config_;
  Workers workers_{/*threads=*/2, /*fifo_priority=*/5};
  std::vector<std::shared_ptr<const Backend>> backends_;
};

// Of the process's mappings, those whose line in /proc holds `part`.
int CountMappings(const std::string& pid, const std::string& part);

}  // namespace nnmux::testing

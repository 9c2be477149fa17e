// The daemon that a test does harm to, and what shows that none was done.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "tests/client/raw_client.h"
#include "tests/daemon/fixture.h"
#include "tests/stress/plan.h"

namespace nnmux::testing {

// A client that checks known answers without pause, through the ring and through gRPC. Any error or
// wrong answer fails the test.
class Bystander {
 public:
  explicit Bystander(const std::string& socket);
  ~Bystander();

  int64_t answers() const { return answers_; }
  // It starts nothing while the result lives.
  std::unique_lock<std::mutex> Pause() { return std::unique_lock(asking_); }

 private:
  void Check(const std::stop_token& stop);

  const Client client_;
  std::atomic<int64_t> answers_ = 0;
  std::mutex asking_;
  std::jthread thread_;
};

// What the daemon holds, by the kernel's count and by its own.
struct Holdings {
  bool operator==(const Holdings&) const = default;

  size_t fds = 0;
  size_t mappings = 0;                    // Of shared memory.
  std::map<std::string, size_t> threads;  // By name.
  // What the status shows as held or in progress, by each tenant and by all clients. No zeros.
  std::map<std::string, int64_t> quotas;
};

struct SiteOptions {
  std::string config;  // Relative paths are in Site::folder().
  std::vector<std::string> flags = {"--threads", "2"};
  std::vector<std::string> environment;  // NAME=value, for the daemon.
};

// A daemon on a private socket, with a bystander. When this goes, the daemon must be the same
// process, be back at its baseline, and exit cleanly.
class Site {
 public:
  explicit Site(const SiteOptions& options = {});
  ~Site();

  const std::string& socket() const { return daemon_->socket(); }
  TestDaemon& daemon() { return *daemon_; }
  const TempFolder& folder() const { return folder_; }
  const Client& admin() const { return *admin_; }
  int64_t bystander_answers() const { return bystander_->answers(); }

  void AwaitNoWorkers();

  // Makes what the daemon holds now the baseline, as after installing a plugin.
  void TakeBaseline();
  // Whether the daemon gets back to the baseline, and the bystander gets another answer.
  ::testing::AssertionResult Recovers();

 private:
  Holdings Measure();
  ::testing::AssertionResult ReturnsToBaseline(bool after_lingering);

  TempFolder folder_;
  std::unique_ptr<TestDaemon> daemon_;
  std::unique_ptr<Client> admin_;
  std::unique_ptr<Bystander> bystander_;
  Holdings baseline_;
};

}  // namespace nnmux::testing

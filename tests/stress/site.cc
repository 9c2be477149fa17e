#include "tests/stress/site.h"

#include <csignal>
#include <nlohmann/json.hpp>

#include "base/status.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;

// Threads that are started on demand and then kept, and the most of each that there may be. For
// every other name, the most is the baseline's count.
size_t MostKept(const std::string& name, size_t grpc_servers) {
  // The daemon starts these for the first stream and the first sequence.
  if (name == "nnmux-streams" || name == "nnmux-sequences") return 1;
  // The daemon lets each server keep eight idle, and the bystander's call has one.
  if (name == "grpcpp_sync_ser") return 8 * grpc_servers + 1;
  // gRPC grows these pools when all their threads are busy, and never shrinks them.
  if (name == "default-executo" || name == "grpc_global_tim") {
    return 2 * sysconf(_SC_NPROCESSORS_CONF);
  }
  return 0;
}

// All but one of these end when they have been idle for a second.
constexpr char kSideThread[] = "nnmux-side";
constexpr size_t kMostSideThreads = 64 + 1;

std::map<std::string, int64_t> QuotasIn(const nlohmann::json& status) {
  std::map<std::string, int64_t> quotas;
  const auto add = [&](const std::string& holder, const nlohmann::json& row) {
    for (const char* field : {"clients", "models", "buffers", "bindings", "buffer_bytes",
                              "model_bytes", "working_bytes", "queued", "running"}) {
      const int64_t held = row.value(field, int64_t{0});
      if (held != 0) quotas[Cat(field, " of ", holder)] += held;
    }
  };
  for (const nlohmann::json& row : status.at("tenants")) add(row.at("name"), row);
  for (const nlohmann::json& row : status.at("clients")) add("all clients", row);
  quotas["models"] = std::ssize(status.at("models"));
  return quotas;
}

// Empty if `held` is back at `baseline`.
std::string Excess(Holdings held, Holdings baseline, size_t most_side_threads) {
  std::string excess;
  const auto note = [&](const std::string& what, auto now, auto expected) {
    excess += Cat(what, ": ", now, ", not ", expected, "; ");
  };
  if (held.fds > baseline.fds) note("fds", held.fds, baseline.fds);
  if (held.mappings > baseline.mappings) note("mappings", held.mappings, baseline.mappings);
  baseline.threads[kSideThread] = most_side_threads;
  for (const auto& [name, count] : held.threads) {
    const size_t most =
        std::max(baseline.threads[name], MostKept(name, baseline.threads["nnmux-grpc"]));
    if (count > most) note(Cat("threads named ", name), count, most);
  }
  for (const auto& [name, amount] : baseline.quotas) held.quotas.try_emplace(name);
  for (const auto& [name, amount] : held.quotas) {
    if (amount != baseline.quotas[name]) note(name, amount, baseline.quotas[name]);
  }
  return excess;
}

}  // namespace

Bystander::Bystander(const std::string& socket)
    : client_(socket, {.never_reconnect = true}),
      thread_([this](const std::stop_token& stop) { Check(stop); }) {
  EXPECT_TRUE(Eventually([&] { return answers_ > 32; }));
}

Bystander::~Bystander() = default;

void Bystander::Check(const std::stop_token& stop) try {
  // So that a run that never gets its turn fails the test, and does not hang it.
  const CallOptions patient = {.deadline = RawClient::kPatience};
  const Counter counter(client_, 0);
  const api::Model relu = Load(client_, ReluModel());
  for (; !stop.stop_requested(); std::this_thread::sleep_for(1ms)) {
    const std::lock_guard lock(asking_);
    const int64_t trips = answers_ % 32;
    *counter.input.data<int64_t>() = trips;
    counter.binding.Run(patient.deadline);
    ASSERT_EQ(counter.total(), trips);
    if (trips == 0) {
      const Floats x = {-1, static_cast<float>(answers_ % 1000)};
      ASSERT_THAT(relu.InferInline({TensorView::Of(x, {2})}, patient)[0].ToVector<float>(),
                  ElementsAre(0, x[1]));
    }
    ++answers_;
  }
} catch (const Error& error) {
  FAIL() << "the bystander: " << error.what();
}

Site::Site(const SiteOptions& options) {
  std::vector<std::string> flags = options.flags;
  flags.insert(flags.end(), {"--config", folder_.Write("nnmux.toml", options.config)});
  daemon_ = std::make_unique<TestDaemon>(flags, folder_ / "nnmux.sock", options.environment);
  admin_ =
      std::make_unique<Client>(daemon_->admin_socket(), ConnectOptions{.never_reconnect = true});
  bystander_ = std::make_unique<Bystander>(socket());
  TakeBaseline();
}

Site::~Site() {
  const ::testing::AssertionResult recovered = Recovers();
  EXPECT_TRUE(recovered ? ReturnsToBaseline(/*after_lingering=*/true) : recovered);
  bystander_.reset();
  daemon_->process().Signal(SIGTERM);
  EXPECT_EQ(daemon_->process().Wait(), 0) << daemon_->process().Output();
  EXPECT_THAT(daemon_->process().Output(), Not(HasSubstr("without waiting")));
}

void Site::AwaitNoWorkers() {
  EXPECT_TRUE(Eventually([&] { return daemon_->process().Children().empty(); }));
}

Holdings Site::Measure() {
  const Process& process = daemon_->process();
  return {process.CountFds(), process.CountMappings("/memfd:") + process.CountMappings("/dmabuf"),
          process.CountThreadsByName(), QuotasIn(nlohmann::json::parse(admin_->Status()))};
}

void Site::TakeBaseline() {
  const auto paused = bystander_->Pause();
  EXPECT_TRUE(Eventually([&] {
    baseline_ = Measure();
    std::this_thread::sleep_for(50ms);
    return Measure() == baseline_;
  }));
}

::testing::AssertionResult Site::ReturnsToBaseline(bool after_lingering) try {
  std::string excess;
  const auto is_back = [&] {
    excess = Excess(Measure(), baseline_, after_lingering ? 1 : kMostSideThreads);
    if (after_lingering && !excess.empty()) std::this_thread::sleep_for(50ms);
    return excess.empty();
  };
  if (after_lingering ? Within(2s, "idle threads gone", is_back)
                      : Within(1s, "back at the baseline", is_back)) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "the daemon is not back at its baseline: " << excess;
} catch (const std::exception& error) {
  return ::testing::AssertionFailure()
         << "the daemon is gone (" << error.what() << "): " << daemon_->process().Output();
}

::testing::AssertionResult Site::Recovers() {
  if (!daemon_->process().IsRunning()) {
    return ::testing::AssertionFailure() << "the daemon died: " << daemon_->process().Output();
  }
  if (auto back = ReturnsToBaseline(/*after_lingering=*/false); !back) return back;
  const int64_t answers = bystander_->answers();
  if (!Eventually([&] { return bystander_->answers() > answers; })) {
    return ::testing::AssertionFailure() << "the bystander gets no answer";
  }
  return ::testing::AssertionSuccess();
}

}  // namespace nnmux::testing

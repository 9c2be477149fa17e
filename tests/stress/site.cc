#include "tests/stress/site.h"

#include <csignal>

#include "base/status.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;

std::string Describe(const Holdings& held) {
  return Cat(held.fds, " fds, ", held.mappings, " mappings, ", held.threads, " threads, ",
             held.quotas);
}

}  // namespace

Bystander::Bystander(const std::string& socket)
    : client_(socket, {.never_reconnect = true}),
      thread_([this](const std::stop_token& stop) { Check(stop); }) {
  EXPECT_TRUE(Eventually([&] { return answers_ > 64; }));
}

Bystander::~Bystander() = default;

void Bystander::Check(const std::stop_token& stop) try {
  const Counter counter(client_, 0);
  const api::Model relu = Load(client_, ReluModel());
  while (!stop.stop_requested()) {
    const int64_t trips = answers_ % 32;
    *counter.input.data<int64_t>() = trips;
    counter.binding.Run();
    ASSERT_EQ(counter.total(), trips);
    if (trips == 0) {
      const Floats x = {-1, static_cast<float>(answers_ % 1000)};
      ASSERT_THAT(relu.InferInline({TensorView::Of(x, {2})})[0].ToVector<float>(),
                  ElementsAre(0, x[1]));
    }
    ++answers_;
    std::this_thread::sleep_for(500us);
  }
} catch (const Error& error) {
  FAIL() << "the bystander: " << error.what();
}

Site::Site(const SiteOptions& options) {
  std::vector<std::string> flags = options.flags;
  flags.insert(flags.end(), {"--config", folder_.Write("nnmux.toml", options.config)});
  daemon_ = std::make_unique<TestDaemon>(flags, folder_ / "nnmux.sock", options.environment);
  admin_ = std::make_unique<Client>(daemon_->admin_socket());
  bystander_ = std::make_unique<Bystander>(socket());
  TakeBaseline();
}

Site::~Site() {
  EXPECT_TRUE(Recovers());
  bystander_.reset();
  daemon_->process().Signal(SIGTERM);
  EXPECT_EQ(daemon_->process().Wait(), 0) << daemon_->process().Output();
}

Holdings Site::Measure() {
  const std::string status = admin_->Status();
  std::string quotas;
  for (const char* field : {"/clients", "/models", "/buffers", "/buffer_bytes", "/bindings"}) {
    quotas += Cat(field, "=", NumberAt(status, field), " ");
  }
  const Process& process = daemon_->process();
  return {process.CountFds(), process.CountMappings("memfd:nnmux"), process.CountThreads(), quotas};
}

void Site::TakeBaseline() {
  EXPECT_TRUE(Eventually([&] {
    baseline_ = Measure();
    std::this_thread::sleep_for(50ms);
    return Measure() == baseline_;
  }));
}

::testing::AssertionResult Site::Recovers() {
  if (!daemon_->process().IsRunning()) {
    return ::testing::AssertionFailure() << "the daemon died: " << daemon_->process().Output();
  }
  Holdings held;
  const bool back = Within(1s, "back at the baseline", [&] {
    held = Measure();
    return held.fds <= baseline_.fds && held.mappings <= baseline_.mappings &&
           held.threads <= baseline_.threads && held.quotas == baseline_.quotas;
  });
  if (!back) {
    return ::testing::AssertionFailure()
           << Describe(held) << "but at first " << Describe(baseline_);
  }
  const int64_t answers = bystander_->answers();
  if (!Eventually([&] { return bystander_->answers() > answers; })) {
    return ::testing::AssertionFailure() << "the bystander gets no answer";
  }
  return ::testing::AssertionSuccess();
}

}  // namespace nnmux::testing

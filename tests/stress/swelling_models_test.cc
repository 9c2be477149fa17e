// Small models that stand for a great deal of memory or time.
#include "tests/stress/model_attempt.h"
#include "tests/stress/models/swelling.h"
#include "tests/stress/soak.h"

namespace nnmux::testing {
namespace {

using namespace std::chrono_literals;

SiteOptions WithLittleWorkingMemory() {
  return {.config = Cat("limits.working_memory = '", kWorkingMemory, "'\n")};
}

void ExpectRefusedOrDeferred(const Client& client, const SwellingModel& model,
                             const std::string& bytes) {
  const bool loads = model.refusal.empty();
  EXPECT_TRUE(EndedWith(TryModel(client, bytes, /*only_load=*/loads),
                        loads ? absl::StatusCode::kOk : absl::StatusCode::kResourceExhausted,
                        model.refusal));
}

void ExpectWithin(const std::vector<SwellingModel>& models, size_t mebibytes,
                  std::chrono::milliseconds processor_time) {
  Site site(WithLittleWorkingMemory());
  const Client client(site.socket());
  const Process& daemon = site.daemon().process();
  for (const SwellingModel& model : models) {
    SCOPED_TRACE(model.name);
    const std::string bytes = model.bytes();
    EXPECT_LT(bytes.size(), 2 << 20);
    std::printf("%s, of %zu bytes: ", model.name.c_str(), bytes.size());
    const MemoryCap cap(site, mebibytes);
    const std::chrono::nanoseconds before = daemon.CpuTime();
    ExpectRefusedOrDeferred(client, model, bytes);
    NoteTime(Cat("processor time for ", model.name), daemon.CpuTime() - before, processor_time);
  }
}

TEST(SwellingModels, AreRefusedBeforeAllocatingIfTheirShapesTell) {
  ExpectWithin(PlainlyHugeModels(), 32, 1s);
}

// A load may add 512 MiB, and a plan as much again.
TEST(SwellingModels, StopAtTheLimitsOfALoad) { ExpectWithin(CreepingModels(), 1024, 10s); }

TEST(SwellingModels, StopAtTheirTenantsLimits) {
  Site site({.config = "limits = {model_memory = '16 MiB', working_memory = '16 MiB'}"});
  const Client client(site.socket());
  int refused = 0;
  for (const SwellingModel& model : CreepingModels()) {
    SCOPED_TRACE(model.name);
    const std::string bytes = model.bytes();
    std::printf("%s: ", model.name.c_str());
    const MemoryCap cap(site, 160);
    const Attempt attempt = TryModel(client, bytes, /*only_load=*/model.refusal.empty());
    EXPECT_THAT(attempt.code, ::testing::AnyOf(NNMUX_OK, NNMUX_RESOURCE_EXHAUSTED))
        << attempt.message;
    refused += attempt.message.find("tables that it makes") != std::string::npos ? 1 : 0;
  }
  EXPECT_GT(refused, 0);
}

const SoakFault kHuge("huge models", [](Site& site, Dice& dice) {
  static const std::vector<SwellingModel> kModels = [] {
    std::vector<SwellingModel> models = PlainlyHugeModels();
    // The other faults need more working memory than these are refused with.
    std::erase_if(models, [](const SwellingModel& it) { return it.refusal == "working_memory"; });
    return models;
  }();
  const SwellingModel& model = kModels[dice.Between(0, std::ssize(kModels) - 1)];
  ExpectRefusedOrDeferred(Client(site.socket()), model, model.bytes());
});

}  // namespace
}  // namespace nnmux::testing

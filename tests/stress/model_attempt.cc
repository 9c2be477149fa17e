#include "tests/stress/model_attempt.h"

#include <cstdio>
#include <deque>
#include <fstream>

namespace nnmux::testing {

Attempt TryModel(const Client& client, const std::string& bytes, bool only_load) try {
  const api::Model model = Load(client, bytes, {.device = "cpu"});
  Attempt attempt;
  if (only_load) return attempt;
  std::deque<std::string> zeros;
  std::vector<api::TensorView> inputs;
  for (const nnmux_port& port : model.inputs()) {
    api::Dims shape = api::ToDims(port.shape).value_or(api::Dims());
    size_t size = nnmux_type_size(port.type);
    for (int64_t& extent : shape) size *= extent = std::abs(extent);
    inputs.push_back({port.name, port.type, shape, zeros.emplace_back(size, '\0').data(), size});
  }
  const api::Result result = model.InferInline(inputs);
  for (size_t index = 0; index < result.size(); ++index) {
    attempt.answers.append(static_cast<const char*>(result[index].data), result[index].size);
  }
  return attempt;
} catch (const Error& error) {
  return {error.code(), error.what()};
}

::testing::AssertionResult EndedWith(const Attempt& attempt, absl::StatusCode code,
                                     const std::string& mention) {
  if (attempt.code == static_cast<int>(code) &&
      attempt.message.find(mention) != std::string::npos) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure()
         << "code " << attempt.code << " [" << attempt.message << "], expected "
         << static_cast<int>(code) << " [" << mention << "]";
}

MemoryCap::MemoryCap(Site& site, size_t mebibytes)
    : daemon_(site.daemon().process()),
      folder_(Cat("/proc/", daemon_.pid())),
      before_(daemon_.ResidentBytes()),
      mebibytes_(mebibytes) {
  constexpr int kForgetPeak = 5;
  EXPECT_TRUE(std::ofstream(folder_ + "/clear_refs") << kForgetPeak << std::flush);
}

MemoryCap::~MemoryCap() {
  std::ifstream status(folder_ + "/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  size_t peak_kibibytes = 0;
  EXPECT_TRUE(status >> peak_kibibytes);
  const size_t growth = (std::max(peak_kibibytes << 10, before_) - before_) >> 20;
  std::printf("the daemon grew by at most %zu MiB of %zu\n", growth, mebibytes_);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  EXPECT_LE(growth, mebibytes_);
  constexpr size_t kKeptByCaches = size_t{32} << 20;
  EXPECT_TRUE(Eventually([&] { return daemon_.ResidentBytes() <= before_ + kKeptByCaches; }));
#endif
}

}  // namespace nnmux::testing

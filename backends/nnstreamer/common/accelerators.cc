#include "backends/nnstreamer/common/accelerators.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/match.h"

namespace nnmux::nnstreamer {
namespace {

struct Accelerator {
  const char* name;
  nns_hw hw;
};

constexpr Accelerator kAccelerators[] = {
    {"none", NNS_HW_NONE},
    {"auto", NNS_HW_AUTO},
    {"default", NNS_HW_DEFAULT},
#ifdef __aarch64__
    {"cpu.neon", NNS_HW_CPU | 0x100},
#endif
    {"cpu.simd", NNS_HW_CPU | 0x100},
    {"cpu", NNS_HW_CPU},
    {"gpu", NNS_HW_GPU},
    {"npu.movidius", NNS_HW_NPU | 1},
    {"npu.edgetpu", NNS_HW_NPU | 2},
    {"npu.vivante", NNS_HW_NPU | 3},
    {"npu.srcn", NNS_HW_NPU | 4},
    {"npu.slsi", NNS_HW_NPU | 5},
    {"npu.sr", NNS_HW_NPU | 0x100},
    {"npu", NNS_HW_NPU},
};

}  // namespace

std::vector<const char*> AcceleratorNames() {
  std::vector<const char*> names;
  for (const Accelerator& known : kAccelerators) {
    if ((known.hw & NNS_HW_FAMILY) != 0) names.push_back(known.name);
  }
  return names;
}

nns_hw AcceleratorNamed(std::string_view name) {
  for (const Accelerator& known : kAccelerators) {
    if (known.name == name) return known.hw;
  }
  return NNS_HW_NONE;
}

const char* AcceleratorName(nns_hw hw) {
  for (const Accelerator& known : kAccelerators) {
    if (known.hw == hw) return known.name;
  }
  return "none";
}

// As in NNStreamer, names are searched for and not split out, so "npu.edgetpu" gets a filter's
// plain "npu". One in capitals is passed over.
std::vector<nns_hw> ParseAccelerators(const char* text, std::vector<const char*> offered) {
  if (text == nullptr) return {NNS_HW_DEFAULT};
  if (!absl::StartsWithIgnoreCase(text, "true")) return {NNS_HW_NONE};
  offered.insert(offered.end(), {"auto", "default"});
  std::vector<nns_hw> wanted;
  for (const char* at = text + std::strlen("true"); *at != '\0';) {
    const auto name = std::ranges::find_if(offered, [&](const char* candidate) {
      return *candidate != '\0' && absl::StartsWithIgnoreCase(at, candidate);
    });
    if (name == offered.end() || at[-1] == '!') {
      ++at;
      continue;
    }
    const std::string_view word(at, std::strlen(*name));
    const nns_hw hw = AcceleratorNamed(word);
    if (hw != NNS_HW_NONE || word == "none") wanted.push_back(hw);
    at += word.size();
  }
  if (wanted.empty()) wanted.push_back(NNS_HW_AUTO);
  return wanted;
}

}  // namespace nnmux::nnstreamer

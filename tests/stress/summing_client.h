#pragma once

#include "tests/stress/site.h"
#include "tests/stress/summing.h"

namespace nnmux::testing {

// A raw client that has loaded SummingModel().
struct SummingClient : RawClient {
  explicit SummingClient(const Site& site) : RawClient(site.socket()) {
    model = Load(ModelBytes());
  }

  static const std::string& ModelBytes() {
    static const std::string bytes = SummingModel();
    return bytes;
  }

  absl::StatusOr<client::Bound> BindSumming(Handle to_model, Handle in_buffer,
                                            client::Route route = {}) const {
    const client::RegionSpec inputs[] = {
        {{}, in_buffer, offsetof(Summing, trips), sizeof(Summing::trips)},
        {{.shape = {Summing::kWidth}}, in_buffer, offsetof(Summing, x), sizeof(Summing::x)}};
    const client::RegionSpec output[] = {{{}, in_buffer, offsetof(Summing, y), sizeof(Summing::y)}};
    return control->Bind(to_model, inputs, output, route);
  }

  // Returns once the daemon has taken every entry that was pushed before. It uses the last slot.
  void AwaitTaken() const { EXPECT_TRUE(absl::IsNotFound(Run(0, ring::kSlots - 1))); }
};

inline Summing& SummingIn(std::span<std::byte> bytes) {
  return *reinterpret_cast<Summing*>(bytes.data());
}

}  // namespace nnmux::testing

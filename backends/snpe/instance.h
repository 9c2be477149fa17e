#pragma once

#include <atomic>
#include <memory>

#include "backends/snpe/runner.h"

namespace nnmux::snpe {

// What all the plans of a model share.
struct SharedModel {
  explicit SharedModel(Source from) : source(std::move(from)), profile(source.settings.profile) {}

  const Source source;
  std::atomic<int32_t> profile;  // Each instance takes it up before its next run.
};

// A network and the one thread that touches it, as SNPE promises nothing about threads.
class Instance final : public Plan, public std::enable_shared_from_this<Instance> {
 public:
  // `like` is null for the shapes in the file. Otherwise it is that instance, whose ports the new
  // one must have, with `input_shapes`.
  static absl::StatusOr<std::shared_ptr<const Instance>> Make(
      std::shared_ptr<const SharedModel> model, const Instance* like = nullptr,
      std::span<const Shape> input_shapes = {});
  ~Instance() override;

  // Any thread may read its facts.
  const Network& network() const { return *network_; }
  absl::Status Run(Request& request) const;

  const std::vector<std::optional<Shape>>& output_shapes() const override { return output_shapes_; }
  size_t arena_bytes() const override { return 0; }
  size_t kept_bytes() const override { return kept_bytes_; }
  std::unique_ptr<Execution> NewExecution() const override;

 private:
  absl::Status Build(const Instance* like, std::span<const Shape> input_shapes);

  std::shared_ptr<const SharedModel> model_;
  mutable vendor::OwnerThread thread_;
  std::unique_ptr<Network> network_;
  std::unique_ptr<Runner> runner_;
  std::vector<std::optional<Shape>> output_shapes_;
  size_t kept_bytes_ = 0;
};

}  // namespace nnmux::snpe

#pragma once

#include <memory>
#include <optional>
#include <span>

#include "backends/backend.h"
#include "daemon/core/tenant.h"
#include "daemon/models/model_store.h"

namespace nnmux {

class Core;
class Stream;
struct Conversions;
struct Requester;

// What a request runs, and in which class: a model, perhaps through a stream, whose state then
// takes some of the model's ports.
struct Target {
  // Each checks that the requester may use the class, which is by default its own or the stream's.
  // A model that has state of its own gets a new stream.
  static absl::StatusOr<Target> OfModel(Core& core, const Requester& requester,
                                        std::shared_ptr<const CompiledModel> model,
                                        std::optional<Priority> priority);
  static absl::StatusOr<Target> OfStream(const Peer& peer, std::shared_ptr<Stream> stream,
                                         std::optional<Priority> priority);

  // The ports that are the client's, and their positions in a Request and a Plan.
  std::span<const Port> inputs() const;
  std::span<const Port> outputs() const;
  size_t InputPlace(size_t index) const;
  size_t OutputPlace(size_t index) const;

  // For the shapes of the client's inputs. A new plan can take long.
  absl::StatusOr<std::shared_ptr<const Plan>> PlanFor(std::span<const Shape> shapes) const;

  std::shared_ptr<const CompiledModel> model;
  std::shared_ptr<Stream> stream;  // May be null.
  Priority priority = Priority::kNormal;
  // The daemon's own measurement, which is not counted and leaves the state as it is.
  bool is_trial = false;
  // Null unless the client has frames or strides. The methods above then describe the model with
  // its conversions.
  std::shared_ptr<const Conversions> conversions;
};

}  // namespace nnmux

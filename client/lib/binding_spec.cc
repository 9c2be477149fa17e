#include "client/lib/binding_spec.h"

namespace nnmux::client {
namespace {

absl::StatusOr<std::vector<RegionSpec>> ToSpecs(std::span<const Region> regions,
                                                const Connection& connection,
                                                const std::shared_ptr<Session>& session,
                                                std::string_view list) {
  std::vector<RegionSpec> specs;
  const auto handle_of = [&](SharedBuffer& buffer) -> absl::StatusOr<Handle> {
    if (buffer.connection().get() == &connection) return buffer.In(session);
    return Invalid(list, "[", specs.size(), "].buffer belongs to another client than the model");
  };
  for (const Region& region : regions) {
    RegionSpec spec = {region.tensor, 0, region.offset, region.size};
    NNMUX_ASSIGN_OR_RETURN(spec.buffer, handle_of(*region.buffer));
    for (size_t plane = 0; plane < NNMUX_MAX_PLANES; ++plane) {
      if (region.plane_buffers[plane] == nullptr) continue;
      NNMUX_ASSIGN_OR_RETURN(spec.plane_buffers[plane], handle_of(*region.plane_buffers[plane]));
    }
    specs.push_back(std::move(spec));
  }
  return specs;
}

}  // namespace

absl::StatusOr<Attachment> BindingSpec::Attach() const {
  const Connection& connection = *model->connection();
  NNMUX_ASSIGN_OR_RETURN(const Destination to, Destination::Of(*model, stream.get()));
  NNMUX_ASSIGN_OR_RETURN(const auto sources, ToSpecs(inputs, connection, to.session, "inputs"));
  NNMUX_ASSIGN_OR_RETURN(const auto targets, ToSpecs(outputs, connection, to.session, "outputs"));
  NNMUX_ASSIGN_OR_RETURN(Bound bound, to.session->Call(&Control::Bind, to.model, sources, targets,
                                                       Route{to.stream, priority}));
  if (bound.priority == NNMUX_REALTIME) {
    if (absl::Status opened = to.session->OpenRealtimeQueue(bound.binding); !opened.ok()) {
      to.session->Call(&Control::Release, bound.binding).IgnoreError();
      return opened;
    }
  }
  return Attachment{to.session, std::move(bound)};
}

}  // namespace nnmux::client

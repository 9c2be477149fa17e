#include "daemon/monitor/census.h"

#include <set>

namespace nnmux {

MemoryUse MemoryUse::Of(const Account& account) {
  return {account.used(Resource::kBufferBytes), account.used(Resource::kModelBytes),
          account.used(Resource::kWorkingBytes)};
}

Census::Census(const Core& core, const Peer& viewer) {
  std::map<std::string, size_t> positions;
  const auto add = [&](const std::shared_ptr<const CompiledModel>& model, std::string label) {
    const auto [found, is_new] = positions.emplace(ModelId(*model), models.size());
    if (is_new) models.push_back({found->first, std::move(label), model, model->condition()});
    return found->second;
  };
  for (const auto& [name, model] : core.named_models.List()) {
    if (!viewer.is_admin && !viewer.SeesModel(name)) continue;
    model_names.push_back(name);
    if (model) add(model, Printable(name));
  }

  for (const std::shared_ptr<const nnmux::Tenant>& tenant : core.tenants.List()) {
    if (!viewer.Sees(*tenant)) continue;
    core.monitor->ledger().Enrol(tenant->name, tenant);
    tenants[tenant->name].memory = MemoryUse::Of(*tenant->limits);
  }
  for (std::shared_ptr<const Session>& session : core.sessions.VisibleTo(viewer)) {
    ++tenants[session->peer().tenant->name].clients;
    const auto handles = session->Models();
    std::set<size_t> held;
    for (const auto& handle : handles) held.insert(add(handle->model, handle->label));
    MemoryUse memory = MemoryUse::Of(session->account());
    memory.models = 0;
    for (const size_t position : held) {
      ++models[position].clients;
      memory.models += models[position].condition.resident_bytes;
    }
    clients.push_back({std::move(session), handles.size(), memory});
  }
  books = core.monitor->ledger().Read(OnlyTenantFor(viewer));
}

}  // namespace nnmux

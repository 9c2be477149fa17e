// What there is in the daemon at one moment, as far as one viewer may see it.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "daemon/core/core.h"

namespace nnmux {

struct MemoryUse {
  static MemoryUse Of(const Account& account);
  uint64_t total() const { return buffers + models + working; }

  uint64_t buffers = 0;
  uint64_t models = 0;
  uint64_t working = 0;
};

struct Census {
  struct Model {
    std::string id;
    std::string label;
    std::shared_ptr<const CompiledModel> model;
    ModelCondition condition;
    int clients = 0;
  };
  struct Client {
    std::shared_ptr<const Session> session;
    size_t models = 0;
    // Its models count in full, though it may share them.
    MemoryUse memory;
  };
  struct Tenant {
    int clients = 0;
    MemoryUse memory;
  };

  Census(const Core& core, const Peer& viewer);

  std::map<std::string, TenantBook> books;
  std::vector<Client> clients;
  std::map<std::string, Tenant> tenants;  // Those that are connected.
  std::vector<std::string> model_names;
  // The named models that are loaded, and then those that the clients have uploaded.
  std::vector<Model> models;
};

}  // namespace nnmux

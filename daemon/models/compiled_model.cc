#include "daemon/models/compiled_model.h"

#include "daemon/models/model_proxy.h"

namespace nnmux {

CompiledModel::CompiledModel(ModelInterface interface, std::shared_ptr<ModelProxy> served,
                             std::shared_ptr<ModelHistory> record)
    : ModelInterface(std::move(interface)),
      proxy(std::move(served)),
      executable(proxy),
      history(std::move(record)) {}

ModelCondition CompiledModel::condition() const { return proxy->version()->condition(); }

}  // namespace nnmux

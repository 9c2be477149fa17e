#pragma once

#include "backends/snpe/runtime.h"
#include "backends/snpe/tensor_facts.h"
#include "graph/opaque.h"

namespace nnmux::snpe {

// A .dlc file, and all that decides how it is built.
struct Source {
  static absl::StatusOr<Source> Of(const Runtime& runtime, const Graph& opaque);

  bool UsesDsp() const;

  const Runtime& runtime;
  Tensor file;
  ModelSettings settings;  // With only the runtimes that are available.
  std::string digest;      // Of the file; empty unless the init cache is to be used.
};

// An instance of SNPE: a model built for one set of input shapes. For one thread only.
class Network {
 public:
  // `resized` is empty for the shapes in the file. Otherwise it has the name and shape of each
  // input.
  static absl::StatusOr<std::unique_ptr<Network>> Build(const Source& source,
                                                        std::span<const TensorFacts> resized);

  void* handle() const { return snpe_.get(); }

  std::vector<TensorFacts> inputs;
  std::vector<TensorFacts> outputs;
  std::string model_version;
  bool came_from_cache = false;

 private:
  absl::Status Open(const Source& source, std::span<const std::byte> file,
                    std::span<const TensorFacts> resized);
  absl::Status ReadFacts(const Source& source);

  // No document says that an instance can do without these two.
  std::string cached_file_;
  Handle container_;
  Handle snpe_;
};

}  // namespace nnmux::snpe

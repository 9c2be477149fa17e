#pragma once

#include <functional>
#include <map>
#include <string>

#include "graph/import/import.h"
#include "shm/sealed_file.h"

namespace nnmux {

// Gives an external weights file, by the name that the model has for it.
using FileSource = std::function<absl::StatusOr<SealedFile>(const std::string& location)>;

// All that a model is compiled from.
struct ModelFiles {
  // Leaves no file mapped. `find_more` is told of each weights file
  // that is not among them, and adds it or fails.
  absl::StatusOr<Model> Import(
      ImportMode mode,
      const std::function<absl::Status(const std::string& location)>& find_more = nullptr) const;

  size_t size() const;

  SealedFile model;
  std::map<std::string, SealedFile> weights;  // By the model's names for them.
};

}  // namespace nnmux

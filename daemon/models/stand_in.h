#pragma once

#include <span>

#include "daemon/models/compiled_model.h"
#include "daemon/models/model_folder.h"

namespace nnmux {

// Vendors' converters reorder ports and move channels, and a client that binds bytes by position
// would not notice. This fails if `loaded`, which is from the vendor's `file`, differs in either
// way from the portable file of its version among `files`. It imports that file, so it may take
// long.
absl::Status CheckStandIn(const ModelInterface& loaded, const ModelFile& file,
                          std::span<const ModelFile> files);

}  // namespace nnmux

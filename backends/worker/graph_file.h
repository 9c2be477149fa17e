// A graph as a sealed file, which the daemon writes and a worker reads.
#pragma once

#include "graph/graph.h"
#include "shm/sealed_file.h"

namespace nnmux::worker {

// Takes a graph that no backend has prepared. Equal graphs give equal files.
absl::StatusOr<SealedFile> WriteGraph(const Graph& graph);

// Trusts the file. Large weights are mapped from it; small ones are copied.
absl::StatusOr<Graph> ReadGraph(const SealedFile& file);

}  // namespace nnmux::worker

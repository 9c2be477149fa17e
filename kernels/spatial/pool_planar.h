// MaxPool and AveragePool in ONNX's layout, with vectors along the rows.
#pragma once

#include "kernels/registry.h"
#include "kernels/spatial/pool_geometry.h"

namespace nnmux {

// Whether such a float32 pool is faster so than with its channels moved last and back.
bool SuitsPlanarPool(const PoolGeometry& geometry);

// These go before the generic kernels, which take what they decline.
void AddPlanarPoolKernels(Registry& registry);

}  // namespace nnmux

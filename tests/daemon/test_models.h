// Small ONNX models, as bytes, for tests and benchmarks of the daemon.
#pragma once

#include <cstdint>
#include <string>

namespace nnmux::testing {

// y = Relu(x), of float32[n].
std::string ReluModel();
// y = x[0:1], of float32[n].
std::string FirstElementModel();
// difference = a - b, of float32[batch,3], with the metadata author=test.
std::string SubtractModel();
// y = Relu(x) and negated = -x, of float32 of any shape.
std::string TwoOutputModel();
// where = NonZero(x), from float32[n] to int64[1,count].
std::string NonZeroModel();
// y = table[index], with the table {10, 20, 30} and int64[n] indices.
std::string LookupModel();
// Loops `trips` times, an int64 scalar, and gives total = trips as a float32 scalar.
std::string CountingModel();
// y = x * w, of float32[rows,width] and [width,width]. Every weight is `weight`.
std::string MatMulModel(int64_t width, float weight = 1);
// y = x + w, of float32[2], with w in the external file `location`.
std::string ExternalWeightsModel(const std::string& location);

}  // namespace nnmux::testing

// NumPy arrays as tensors and back, through the buffer protocol, which needs no NumPy headers.
#pragma once

#include <deque>
#include <memory>
#include <string_view>
#include <vector>

#include "client/python/native/interpreter.h"
#include "nnmux/nnmux.hpp"

namespace nnmux::python {

// Throws if the library would take `name` for another: it ends one at a NUL, and gives a tensor
// with an empty one to any port that is left.
void CheckName(std::string_view name);

// The inputs of one call, held for as long as this is. It needs the GIL at its start and its end.
class Feed {
 public:
  // `convert(name, value)` makes a dense array and its type's number of any other value.
  Feed(const py::dict& values, const py::function& convert);

  const std::vector<nnmux_tensor>& tensors() const { return tensors_; }

 private:
  struct View {
    View() = default;
    View(const View&) = delete;
    View& operator=(const View&) = delete;
    ~View() { PyBuffer_Release(&buffer); }

    py::str name;
    Py_buffer buffer = {};
  };

  std::deque<View> views_;
  std::vector<nnmux_tensor> tensors_;
};

// The memory of one output, which no later run touches.
struct OutputMemory {
  py::buffer_info Describe() const;

  std::shared_ptr<const Result> result;
  const nnmux_tensor* tensor;
};

// The outputs called `names`, or if that is empty, all of them. `make(shape, type, memory)` makes
// an array.
py::list ToArrays(Result result, const py::object& names, const py::function& make);

}  // namespace nnmux::python

#include "client/python/native/arrays.h"

#include <string_view>

namespace nnmux::python {
namespace {

// NNMUX_ANY_TYPE for a format that is not a number in this machine's byte order.
nnmux_type TypeOf(const Py_buffer& buffer) {
  const std::string_view format = buffer.format;
  if (format.size() != 1) return NNMUX_ANY_TYPE;
  const auto by_size = [&](nnmux_type one, nnmux_type two, nnmux_type four, nnmux_type eight) {
    const Py_ssize_t size = buffer.itemsize;
    return size == 1 ? one : size == 2 ? two : size == 4 ? four : eight;
  };
  const auto is_one_of = [&](std::string_view letters) {
    return letters.find(format) != std::string_view::npos;
  };
  if (is_one_of("efd")) return by_size(NNMUX_ANY_TYPE, NNMUX_FLOAT16, NNMUX_FLOAT32, NNMUX_FLOAT64);
  if (is_one_of("bhilq")) return by_size(NNMUX_INT8, NNMUX_INT16, NNMUX_INT32, NNMUX_INT64);
  if (is_one_of("BHILQ")) return by_size(NNMUX_UINT8, NNMUX_UINT16, NNMUX_UINT32, NNMUX_UINT64);
  return format == "?" ? nnmux_type{NNMUX_BOOL} : nnmux_type{NNMUX_ANY_TYPE};
}

bool Borrow(py::handle value, Py_buffer& buffer) {
  return PyObject_GetBuffer(value.ptr(), &buffer, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) == 0;
}

const char* TextOf(const py::str& name) {
  const char* const text = PyUnicode_AsUTF8(name.ptr());
  if (text == nullptr) throw py::error_already_set();
  return text;
}

const nnmux_tensor* FindOutput(const Result& result, const py::str& name) {
  const std::string_view wanted = TextOf(name);
  std::string known;
  for (size_t index = 0; index < result.size(); ++index) {
    const nnmux_tensor* const output = nnmux_result_output(result.get(), index);
    if (output->name == wanted) return output;
  }
  for (size_t index = 0; index < result.size(); ++index)
    known += (index > 0 ? ", '" : "'") + result[index].name + "'";
  throw Error(NNMUX_INVALID_ARGUMENT,
              "there is no output " + std::string(py::repr(name)) + "; expected one of " + known);
}

}  // namespace

Feed::Feed(const py::dict& values, const py::function& convert) {
  tensors_.reserve(values.size());
  for (const auto& [name, value] : values) {
    View& view = views_.emplace_back();
    view.name = py::str(name);
    Py_buffer& buffer = view.buffer;
    nnmux_type type = Borrow(value, buffer) ? TypeOf(buffer) : NNMUX_ANY_TYPE;
    if (type == NNMUX_ANY_TYPE) {
      PyErr_Clear();
      PyBuffer_Release(&buffer);
      const py::tuple converted = convert(name, value);
      if (!Borrow(converted[0], buffer)) throw py::error_already_set();
      type = converted[1].cast<nnmux_type>();
    }
    nnmux_tensor& tensor = tensors_.emplace_back();
    tensor = {
        TextOf(view.name), type, {buffer.ndim, {}}, buffer.buf, static_cast<size_t>(buffer.len)};
    // The library refuses a rank that is too high.
    std::copy_n(buffer.shape, std::min(buffer.ndim, NNMUX_MAX_RANK), tensor.shape.dims);
  }
}

py::buffer_info OutputMemory::Describe() const {
  return {static_cast<uint8_t*>(const_cast<void*>(tensor->data)),
          static_cast<py::ssize_t>(tensor->size)};
}

py::list ToArrays(Result result, const py::object& names, const py::function& make) {
  const auto shared = std::make_shared<const Result>(std::move(result));
  py::list arrays;
  const auto add = [&](const nnmux_tensor* output) {
    py::tuple shape(output->shape.rank);
    for (int32_t axis = 0; axis < output->shape.rank; ++axis)
      shape[axis] = output->shape.dims[axis];
    arrays.append(make(shape, output->type, OutputMemory{shared, output}));
  };
  if (!names.is_none()) {
    for (const py::handle name : names) add(FindOutput(*shared, py::str(name)));
  }
  if (!arrays.empty()) return arrays;
  for (size_t index = 0; index < shared->size(); ++index)
    add(nnmux_result_output(shared->get(), index));
  return arrays;
}

}  // namespace nnmux::python

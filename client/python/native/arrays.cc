#include "client/python/native/arrays.h"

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
  Py_ssize_t size = 0;
  const char* const text = PyUnicode_AsUTF8AndSize(name.ptr(), &size);
  if (text == nullptr) throw py::error_already_set();
  CheckName({text, static_cast<size_t>(size)});
  return text;
}

const nnmux_tensor* FindOutput(const Result& result, const py::str& name) {
  const std::string_view wanted = TextOf(name);
  for (size_t index = 0; index < result.size(); ++index) {
    const nnmux_tensor* const output = nnmux_result_output(result.get(), index);
    if (output->name == wanted) return output;
  }
  throw Error(NNMUX_INTERNAL, "the daemon gave no output " + std::string(py::repr(name)));
}

}  // namespace

void CheckName(std::string_view name) {
  if (!name.empty() && name.find('\0') == std::string_view::npos) return;
  throw Error(NNMUX_INVALID_ARGUMENT,
              name.empty() ? "a tensor's name is empty" : "a tensor's name holds a NUL");
}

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
      const py::tuple converted = CallPython(convert, name, value);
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
    arrays.append(
        CallPython(make, shape, py::int_(output->type), py::cast(OutputMemory{shared, output})));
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

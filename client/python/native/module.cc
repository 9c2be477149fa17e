// nnmux._native: libnnmux for the Python package. _native.pyi has the signatures.
#include <pybind11/stl.h>

#include "client/python/native/arrays.h"

namespace nnmux::python {
namespace {

using std::chrono::nanoseconds;
using Unlocked = py::call_guard<Unlock>;
// A name, a type, a shape, a buffer, and the offset and size there.
using Place = std::tuple<std::string, nnmux_type, Dims, const Buffer*, size_t, size_t>;

// To free a handle is a call to the daemon too.
template <typename Handle>
struct FreeUnlocked {
  void operator()(Handle* handle) const {
    const Unlock unlocked;
    delete handle;
  }
};
template <typename Handle>
using HandleClass = py::class_<Handle, std::unique_ptr<Handle, FreeUnlocked<Handle>>>;

// Names and messages come from models and files, which may hold any bytes.
py::str Text(std::string_view bytes) {
  return py::reinterpret_steal<py::str>(
      PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "replace"));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11 fixes the signature.
void RaiseError(std::exception_ptr thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const py::object raised = CallPython(py::module_::import("nnmux.errors").attr("error_for"),
                                         py::int_(error.code()), Text(error.what()));
    PyErr_SetObject(py::type::handle_of(raised).ptr(), raised.ptr());
  }
}

py::list Describe(const std::vector<nnmux_port>& ports) {
  py::list described;
  for (const nnmux_port& port : ports) {
    py::list shape;
    for (int32_t axis = 0; axis < port.shape.rank; ++axis) {
      const int64_t extent = port.shape.dims[axis];
      const std::string_view name = port.dim_names[axis];
      shape.append(extent != NNMUX_UNKNOWN ? py::object(py::int_(extent))
                   : name.empty()          ? py::object(py::none())
                                           : py::object(Text(name)));
    }
    described.append(
        py::make_tuple(Text(port.name), port.type, shape, port.scale, port.zero_point));
  }
  return described;
}

py::dict Metadata(const Model& model) {
  const nnmux_model_info& info = model.info();
  py::dict entries;
  for (size_t index = 0; index < info.metadata_count; ++index)
    entries[Text(info.metadata_keys[index])] = Text(info.metadata_values[index]);
  return entries;
}

py::list Infer(const Model& model, const py::object& names, const py::dict& values,
               nnmux_priority priority, int64_t deadline_ns, const py::object& stream,
               const py::function& convert, const py::function& make) {
  const Feed feed(values, convert);
  const auto options = CallOptions{priority, nanoseconds(deadline_ns),
                                   stream.is_none() ? nullptr : stream.cast<const Stream*>()}
                           .ToC<nnmux_infer_options>();
  nnmux_result* result = nullptr;
  {
    const Unlock unlocked;
    detail::Check(nnmux_infer_with(model.get(), feed.tensors().data(), feed.tensors().size(),
                                   &options, &result));
  }
  return ToArrays(Result(result), names, make);
}

std::vector<Region> ToRegions(const std::vector<Place>& places) {
  std::vector<Region> regions;
  regions.reserve(places.size());
  for (const auto& [name, type, shape, buffer, offset, size] : places) {
    CheckName(name);
    Region& region = regions.emplace_back(*buffer, offset, size, shape);
    region.name = name;
    region.type = type;
  }
  return regions;
}

Binding Bind(const Model& model, const std::vector<Place>& inputs,
             const std::vector<Place>& outputs, nnmux_priority priority, int64_t deadline_ns,
             const Stream* stream) {
  return model.Bind(ToRegions(inputs), ToRegions(outputs),
                    {priority, nanoseconds(deadline_ns), stream});
}

Stream OpenStream(const Model& model,
                  const std::vector<std::tuple<std::string, std::string, Dims>>& feedback,
                  nnmux_priority priority, int64_t period_ns, bool newest_wins) {
  StreamOptions options{priority, nanoseconds(period_ns), newest_wins};
  for (const auto& [output, input, shape] : feedback)
    options.feedback.push_back({output, input, shape});
  return model.OpenStream(options);
}

void AddClient(py::module_& module) {
  const auto load_file = [](const Client& client, const std::string& path, std::string device) {
    return client.LoadFile(path, {std::move(device)});
  };
  const auto load_bytes = [](const Client& client, std::string_view bytes, std::string device) {
    return client.LoadBytes(bytes.data(), bytes.size(), {std::move(device)});
  };
  const auto load_named = [](const Client& client, const std::string& name, std::string device) {
    return client.LoadNamed(name, {std::move(device)});
  };
  const auto connect = [](const std::string& address) {
    const Unlock unlocked;
    return Client(address);
  };
  const HandleClass<Buffer> buffer(module, "Buffer");
  HandleClass<Client>(module, "Client")
      .def(py::init(connect))
      .def("load_file", load_file, Unlocked())
      .def("load_bytes", load_bytes, Unlocked())
      .def("load_named", load_named, Unlocked())
      .def("import_buffer", &Client::ImportBuffer, Unlocked());
}

void AddModel(py::module_& module) {
  py::class_<OutputMemory>(module, "OutputMemory", py::buffer_protocol())
      .def_buffer(&OutputMemory::Describe);
  HandleClass<Model>(module, "Model")
      .def("inputs", [](const Model& model) { return Describe(model.inputs()); })
      .def("outputs", [](const Model& model) { return Describe(model.outputs()); })
      .def("metadata", Metadata)
      .def("device", [](const Model& model) { return Text(model.info().device); })
      .def("infer", Infer)
      .def("bind", Bind, Unlocked())
      .def("output_shapes", &Model::OutputShapes, Unlocked())
      .def("open_stream", OpenStream, Unlocked())
      .def("reset", &Model::Reset, Unlocked());
}

void AddStreamAndBinding(py::module_& module) {
  const auto stats = [](const Stream& stream) {
    const nnmux_stream_stats found = stream.stats();
    return std::tuple(found.frames, found.dropped, found.missed);
  };
  HandleClass<Stream>(module, "Stream")
      .def("reset", &Stream::Reset, Unlocked())
      .def("stats", stats, Unlocked());
  HandleClass<Binding>(module, "Binding")
      .def(
          "run", [](const Binding& binding) { binding.Run(); }, Unlocked())
      .def(
          "submit", [](const Binding& binding) { binding.Submit(); }, Unlocked())
      .def("wait", &Binding::Wait, Unlocked())
      .def("cancel", &Binding::Cancel, Unlocked())
      .def("fd", &Binding::fd, Unlocked())
      .def("output_shape", &Binding::output_shape);
}

}  // namespace
}  // namespace nnmux::python

PYBIND11_MODULE(_native, module) {
  pybind11::register_local_exception_translator(nnmux::python::RaiseError);
  module.def("version", nnmux_version);
  nnmux::python::AddClient(module);
  nnmux::python::AddModel(module);
  nnmux::python::AddStreamAndBinding(module);
}

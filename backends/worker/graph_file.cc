// The file holds the weights, then the encoded Contents, and last the offset of those.
#include "backends/worker/graph_file.h"

#include <sys/mman.h>

#include <map>

#include "backends/worker/encoding.h"
#include "base/checked.h"
#include "graph/operator.h"

namespace nnmux::worker {
namespace {

// From this size on a tensor has pages of its own, which the file's can replace.
constexpr size_t kSmallestMapped = size_t{256} << 10;
constexpr int64_t kAbsent = -1;

struct StoredTensor {
  ElementType type;
  Shape shape;
  uint64_t offset;
};
auto Fields(StoredTensor& it) { return std::tie(it.type, it.shape, it.offset); }

struct StoredValue {
  std::string name;
  ElementType type;
  std::optional<Shape> shape;
  std::optional<StoredTensor> constant;
};
auto Fields(StoredValue& it) { return std::tie(it.name, it.type, it.shape, it.constant); }

// A single number or string is a list of one, and a subgraph is its index.
struct StoredAttribute {
  std::string name;
  AttributeKind kind;
  Ints ints;
  std::vector<float> floats;
  std::vector<std::string> strings;
  std::optional<StoredTensor> tensor;
};
auto Fields(StoredAttribute& it) {
  return std::tie(it.name, it.kind, it.ints, it.floats, it.strings, it.tensor);
}

struct StoredNode {
  std::string op;
  std::string name;
  int version;
  uint8_t is_built_in;
  Ints inputs;
  Ints outputs;
  std::vector<StoredAttribute> attributes;
};
auto Fields(StoredNode& it) {
  return std::tie(it.op, it.name, it.version, it.is_built_in, it.inputs, it.outputs, it.attributes);
}

struct StoredGraph {
  std::vector<StoredValue> values;  // The inputs come first.
  size_t input_count;
  std::vector<StoredNode> nodes;
  Ints outputs;
};
auto Fields(StoredGraph& it) { return std::tie(it.values, it.input_count, it.nodes, it.outputs); }

// Each graph comes after its subgraphs.
using Contents = std::vector<StoredGraph>;

class Writer {
 public:
  explicit Writer(SealedFileWriter file) : file_(std::move(file)) {}

  absl::StatusOr<SealedFile> Write(const Graph& graph) && {
    Store(graph);
    const std::string contents = Encode(contents_) + Encode(size_);
    Append(contents.data(), contents.size());
    NNMUX_RETURN_IF_ERROR(status_);
    return std::move(file_).Finish();
  }

 private:
  void Append(const void* bytes, size_t size) {
    if (status_.ok()) status_ = file_.Append({static_cast<const std::byte*>(bytes), size});
    size_ += static_cast<int64_t>(size);
  }

  StoredTensor Store(const Tensor& tensor) {
    const auto [entry, is_new] = offsets_.try_emplace(tensor.data());
    if (is_new) {
      if (tensor.byte_size() >= kSmallestMapped) {
        const std::string padding(RoundUp(size_, getpagesize()) - size_, '\0');
        Append(padding.data(), padding.size());
      }
      entry->second = size_;
      Append(tensor.data(), tensor.byte_size());
    }
    return {tensor.type(), tensor.shape(), entry->second};
  }

  StoredAttribute Store(const Attribute& attribute) {
    StoredAttribute stored{attribute.name, attribute.kind()};
    const Attribute::Data& data = attribute.data;
    switch (attribute.kind()) {
      using enum AttributeKind;
      // clang-format off
      case kInt: stored.ints = {std::get<int64_t>(data)}; break;
      case kFloat: stored.floats = {std::get<float>(data)}; break;
      case kString: stored.strings = {std::get<std::string>(data)}; break;
      case kInts: stored.ints = std::get<Ints>(data); break;
      case kFloats: stored.floats = std::get<std::vector<float>>(data); break;
      case kStrings: stored.strings = std::get<std::vector<std::string>>(data); break;
      case kTensor: stored.tensor = Store(std::get<Tensor>(data)); break;
      case kGraph: stored.ints = {Store(*std::get<std::shared_ptr<const Graph>>(data))}; break;
        // clang-format on
    }
    return stored;
  }

  int64_t Store(const Graph& graph) {
    if (const auto known = graphs_.find(&graph); known != graphs_.end()) return known->second;
    StoredGraph stored{.input_count = graph.inputs().size()};
    Ints places(graph.value_count(), kAbsent);
    const auto store_all = [&](const Values& values) {
      Ints indices;
      indices.reserve(values.size());
      for (const Value* value : values) {
        if (value != nullptr && places[value->id] == kAbsent) {
          if (value->packed) status_.Update(absl::InternalError("the graph has packed weights"));
          places[value->id] = std::ssize(stored.values);
          stored.values.push_back({value->name, value->type, value->shape});
          if (value->constant) stored.values.back().constant = Store(*value->constant);
        }
        indices.push_back(value != nullptr ? places[value->id] : kAbsent);
      }
      return indices;
    };
    store_all(graph.inputs());
    for (const Node* node : graph.Nodes()) {
      stored.nodes.push_back({node->op, node->name, node->version, node->definition != nullptr,
                              store_all(node->inputs), store_all(node->outputs)});
      for (const Attribute& attribute : node->attributes.all())
        stored.nodes.back().attributes.push_back(Store(attribute));
    }
    stored.outputs = store_all(graph.outputs());
    contents_.push_back(std::move(stored));
    return graphs_[&graph] = std::ssize(contents_) - 1;
  }

  SealedFileWriter file_;
  int64_t size_ = 0;
  absl::Status status_;
  Contents contents_;
  // What is shared stays shared.
  std::map<const std::byte*, uint64_t> offsets_;
  std::map<const Graph*, int64_t> graphs_;
};

class Reader {
 public:
  Reader(int fd, std::span<const std::byte> bytes) : fd_(fd), bytes_(bytes) {}

  absl::StatusOr<Graph> Read() {
    const size_t end = bytes_.size() - sizeof(size_t);
    NNMUX_ASSIGN_OR_RETURN(const size_t begin, Decode<size_t>(bytes_.subspan(end)));
    NNMUX_ASSIGN_OR_RETURN(const Contents contents,
                           Decode<Contents>(bytes_.subspan(begin, end - begin)));
    while (subgraphs_.size() + 1 < contents.size()) {
      NNMUX_ASSIGN_OR_RETURN(Graph subgraph, Load(contents[subgraphs_.size()]));
      subgraphs_.push_back(std::make_shared<Graph>(std::move(subgraph)));
    }
    return Load(contents.back());
  }

 private:
  absl::StatusOr<Tensor> Load(const StoredTensor& stored) {
    const size_t size = ByteSize(stored.type, stored.shape);
    if (const auto known = tensors_.find(stored.offset); known != tensors_.end() && size > 0) {
      return known->second.Reshaped(stored.shape);
    }
    NNMUX_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(stored.type, stored.shape));
    std::byte* const data = tensor.mutable_data();
    const size_t page = getpagesize();
    const bool has_own_pages =
        size >= kSmallestMapped && reinterpret_cast<uintptr_t>(data) % page == 0;
    const size_t mapped = has_own_pages ? size / page * page : 0;
    if (mapped > 0 && mmap(data, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, fd_,
                           static_cast<off_t>(stored.offset)) == MAP_FAILED) {
      return ErrnoStatus("mapping weights");
    }
    std::copy_n(bytes_.data() + stored.offset + mapped, size - mapped, data + mapped);
    if (size > 0) tensors_.emplace(stored.offset, tensor);
    return tensor;
  }

  absl::StatusOr<Attribute::Data> Load(const StoredAttribute& stored) {
    switch (stored.kind) {
      using enum AttributeKind;
      // clang-format off
      case kInt: return stored.ints[0];
      case kFloat: return stored.floats[0];
      case kString: return stored.strings[0];
      case kInts: return stored.ints;
      case kFloats: return stored.floats;
      case kStrings: return stored.strings;
      case kGraph: return subgraphs_[stored.ints[0]];
      case kTensor: break;
        // clang-format on
    }
    NNMUX_ASSIGN_OR_RETURN(Tensor tensor, Load(stored.tensor.value()));
    return tensor;
  }

  absl::StatusOr<Graph> Load(const StoredGraph& stored) {
    Graph graph;
    Values values;
    values.reserve(stored.values.size());
    for (const StoredValue& each : stored.values) {
      Value* value = values.size() < stored.input_count ? graph.AddInput("", each.type)
                                                        : graph.AddValue(each.type);
      value->name = each.name;
      value->shape = each.shape;
      if (each.constant) {
        NNMUX_ASSIGN_OR_RETURN(value->constant, Load(*each.constant));
      }
      values.push_back(value);
    }
    const auto look_up = [&](const Ints& indices) {
      Values found;
      found.reserve(indices.size());
      for (const int64_t index : indices)
        found.push_back(index == kAbsent ? nullptr : values[index]);
      return found;
    };
    for (const StoredNode& each : stored.nodes) {
      Node* node = graph.Insert({.op = each.op, .name = each.name, .version = each.version},
                                look_up(each.inputs), look_up(each.outputs));
      if (each.is_built_in != 0) node->definition = FindOperator(each.op);
      for (const StoredAttribute& attribute : each.attributes) {
        NNMUX_ASSIGN_OR_RETURN(Attribute::Data data, Load(attribute));
        node->attributes.Set(attribute.name, std::move(data));
      }
    }
    for (Value* output : look_up(stored.outputs)) graph.AddOutput(output);
    return graph;
  }

  const int fd_;
  const std::span<const std::byte> bytes_;
  std::map<uint64_t, Tensor> tensors_;
  std::vector<std::shared_ptr<const Graph>> subgraphs_;
};

}  // namespace

absl::StatusOr<SealedFile> WriteGraph(const Graph& graph) {
  NNMUX_ASSIGN_OR_RETURN(SealedFileWriter file, SealedFileWriter::Create());
  return Writer(std::move(file)).Write(graph);
}

absl::StatusOr<Graph> ReadGraph(const SealedFile& file) {
  NNMUX_ASSIGN_OR_RETURN(const Mapping mapping, file.Map());
  return Reader(file.fd(), mapping.bytes()).Read();
}

}  // namespace nnmux::worker

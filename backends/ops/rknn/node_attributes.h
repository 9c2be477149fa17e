#pragma once

#include <map>
#include <string>

#include "backends/rknn/abi.h"
#include "graph/graph.h"

namespace nnmux::ops {

// A node's attributes as rknn_custom_op_get_op_attr gives them. They are copies, since a plugin
// gets pointers that are not const.
class RknnAttributes {
 public:
  RknnAttributes(const std::string& node_name, const Attributes& attributes, bool quotes_strings);

  // One that is missing has no elements and no data: plugins pass `found` uninitialised.
  void Get(const char* name, rknn::abi::OpAttribute& found);

 private:
  struct Entry {
    rknn::abi::Type type;
    uint32_t count;
    std::vector<std::byte> bytes;
  };

  void Add(const std::string& name, ElementType type, size_t count, const void* data);

  std::map<std::string, Entry, std::less<>> entries_;
};

}  // namespace nnmux::ops

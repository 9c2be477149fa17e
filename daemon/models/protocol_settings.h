// What a named model's settings say to the Open Inference Protocol, whose clients cannot say it.
#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/shape.h"

namespace nnmux {

class TomlTable;

struct ProtocolSettings {
  // An output that a sequence feeds to an input of its next request.
  struct Feedback {
    bool operator==(const Feedback&) const = default;

    std::string output;
    std::string input;
    Shape shape;  // Empty for the one that the model fixes.
  };

  // `file` was loaded from `path`, and is told of any mistake. The files that it names are added to
  // `files_read`.
  static ProtocolSettings Read(const TomlTable& file, const std::filesystem::path& path,
                               std::set<std::filesystem::path>& files_read);

  bool operator==(const ProtocolSettings&) const = default;

  // Empty if it has none.
  std::span<const std::string> LabelsOf(const std::string& output) const;

  std::map<std::string, std::vector<std::string>> labels;  // By output, or under "" for all.
  std::vector<Feedback> feedback;
  std::chrono::milliseconds sequence_timeout = std::chrono::minutes(1);
};

}  // namespace nnmux

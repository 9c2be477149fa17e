// Reads settings from TOML, and reports each mistake with its file, its line and what was expected.
//
//   NNMUX_ASSIGN_OR_RETURN(TomlTable file, TomlTable::Load(path));
//   file.Bool("pinned", settings.pinned);
//   file.Table("limits").Size("memory", settings.memory);
//   NNMUX_RETURN_IF_ERROR(file.Finish());
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/priority.h"
#include "base/status.h"

namespace nnmux {

// A view of one table of a file. A reader returns whether it set `value`: it does not if the key is
// absent, or if its value is wrong, which Finish() then reports.
class TomlTable {
 public:
  // NOT_FOUND if there is no such file.
  static absl::StatusOr<TomlTable> Load(const std::string& path);
  // `name` stands for the file in messages.
  static absl::StatusOr<TomlTable> Parse(std::string_view text, const std::string& name);

  bool Bool(std::string_view key, bool& value) const;
  template <typename T>
  bool Integer(std::string_view key, T& value, int64_t least, int64_t most) const {
    const std::optional<int64_t> number = ReadInteger(key, least, most);
    if (number) value = static_cast<T>(*number);
    return number.has_value();
  }
  bool Integers(std::string_view key, std::vector<int64_t>& values, int64_t least,
                int64_t most) const;
  bool String(std::string_view key, std::string& value) const;
  bool Strings(std::string_view key, std::vector<std::string>& values) const;
  // Text, a number, true or false, or a list of those, whose items are joined by newlines.
  bool AsText(std::string_view key, std::string& value) const;
  // A relative path starts from the file's folder. The result is absolute, or empty for "".
  bool Path(std::string_view key, std::string& path) const;
  // Bytes, or text such as "512 MiB" and "1.5GB".
  bool Size(std::string_view key, uint64_t& bytes) const;
  // Text such as "10m", "1h 30m" and "2 minutes"; or 0.
  bool Duration(std::string_view key, std::chrono::milliseconds& value) const;
  // "realtime", "normal" or "background".
  bool Class(std::string_view key, Priority& value) const;
  // Text that `parse` accepts.
  bool Text(std::string_view key, std::string_view expected,
            const std::function<bool(const std::string&)>& parse) const;

  // An empty table if the key is absent.
  TomlTable Table(std::string_view key) const;
  // For a table whose keys are names that the user chooses.
  std::vector<std::string> Keys() const;
  // Accepts whatever the key holds, which another program reads.
  void Skip(std::string_view key) const;
  // From now on, messages leave out the key's value, which may be a secret.
  void Conceal(std::string_view key) const;
  bool Has(std::string_view key) const;
  bool IsText(std::string_view key) const;

  // Notes a mistake that only the caller can see: "FILE:LINE: KEY is VALUE; expected ...".
  void Refuse(std::string_view key, std::string_view expected) const;

  // INVALID_ARGUMENT for the first key of the whole file that no reader asked for, or else for its
  // first wrong value.
  absl::Status Finish() const;

 private:
  struct File;
  struct View;

  TomlTable(std::shared_ptr<File> file, View* view) : file_(std::move(file)), view_(view) {}
  std::optional<int64_t> ReadInteger(std::string_view key, int64_t least, int64_t most) const;

  std::shared_ptr<File> file_;
  View* view_;
};

}  // namespace nnmux

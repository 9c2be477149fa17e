#include "daemon/config/toml_table.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <toml++/toml.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <sstream>

#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/unique_fd.h"
#include "daemon/config/units.h"

namespace nnmux {
namespace {

constexpr size_t kLargestFile = size_t{1} << 20;
// The parser recurses once for each part of a dotted key, with no limit of its own.
constexpr int64_t kMostDotsOnALine = 1000;

// The earliest of the mistakes of one kind.
struct Mistake {
  void Note(size_t at, std::string text) {
    if (message.empty() || at < line) *this = {at, std::move(text)};
  }

  size_t line = 0;
  std::string message;
};

std::string Describe(const toml::node* node) {
  constexpr size_t kLongest = 80;
  if (node == nullptr) return "missing";
  if (node->is_table()) return "a table";
  if (node->is_string()) return Quoted(node->as_string()->get());
  std::ostringstream text;
  text << toml::node_view(node);
  return text.view().size() > kLongest ? "a long list" : Printable(text.view());
}

// C strings, such as paths, would end at a zero.
std::optional<std::string> TextOf(const toml::node& node) {
  const std::optional<std::string> text = node.value_exact<std::string>();
  return text && text->find('\0') == std::string::npos ? text : std::nullopt;
}

std::optional<int64_t> IntegerOf(const toml::node& node, int64_t least, int64_t most) {
  const std::optional<int64_t> number = node.value_exact<int64_t>();
  return number && *number >= least && *number <= most ? number : std::nullopt;
}

template <typename T, typename Convert>
std::optional<std::vector<T>> ListOf(const toml::node& node, Convert convert) {
  if (!node.is_array()) return std::nullopt;
  std::vector<T> values;
  for (const toml::node& element : *node.as_array()) {
    std::optional<T> value = convert(element);
    if (!value) return std::nullopt;
    values.push_back(*std::move(value));
  }
  return values;
}

}  // namespace

struct TomlTable::View {
  const toml::node* Find(std::string_view key) const {
    return table != nullptr ? table->get(key) : nullptr;
  }

  // `convert` gives an optional, which is empty if the node is wrong.
  template <typename T, typename Convert>
  bool Read(const TomlTable& owner, std::string_view key, T& value, std::string_view expected,
            Convert convert) {
    if (std::find(known.begin(), known.end(), key) == known.end()) known.emplace_back(key);
    const toml::node* node = Find(key);
    if (node == nullptr) return false;
    auto converted = convert(*node);
    if (!converted) {
      owner.Refuse(key, expected);
      return false;
    }
    value = *std::move(converted);
    return true;
  }

  const toml::table* table = nullptr;  // Null if the file does not have it.
  std::string prefix;                  // "", or such as "tenants.camera.".
  std::vector<std::string> known;
  std::vector<std::string> concealed;
};

struct TomlTable::File {
  std::string name;
  std::filesystem::path folder;
  toml::table root;
  std::map<std::pair<const View*, std::string>, View> views;  // By parent and key.
  Mistake wrong_value;
};

absl::StatusOr<TomlTable> TomlTable::Load(const std::string& path) {
  // Opening a named pipe must not wait for a writer.
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!fd.valid() || fcntl(fd.get(), F_SETFL, 0) != 0) return ErrnoStatus(Printable(path));
  const absl::StatusOr<std::string> text = ReadToEnd(fd.get(), kLargestFile);
  if (text.ok()) return Parse(*text, path);
  if (!absl::IsOutOfRange(text.status())) return WithContext(text.status(), Printable(path));
  return Invalid(Printable(path), " is larger than ", FormatSize(kLargestFile));
}

absl::StatusOr<TomlTable> TomlTable::Parse(std::string_view text, const std::string& name) {
  auto file = std::make_shared<File>();
  file->name = Printable(name);
  std::error_code ignored;
  file->folder = std::filesystem::absolute(name, ignored).parent_path();
  if (text.find('\0') != std::string_view::npos) {
    return Invalid(file->name, " is UTF-16 or not text; expected TOML in UTF-8");
  }
  size_t line = 1;
  int64_t dots = 0;
  for (const char letter : text) {
    line += letter == '\n';
    dots = letter == '\n' ? 0 : dots + (letter == '.');
    if (dots > kMostDotsOnALine) {
      return Invalid(file->name, ":", line, ": the line has more than ", kMostDotsOnALine, " dots");
    }
  }
  try {
    file->root = toml::parse(text);
  } catch (const toml::parse_error& error) {
    return Invalid(file->name, ":", error.source().begin.line,
                   ": not TOML: ", Printable(error.description()));
  }
  View& root = file->views[{}] = {&file->root};
  return TomlTable(std::move(file), &root);
}

bool TomlTable::Bool(std::string_view key, bool& value) const {
  return view_->Read(*this, key, value, "true or false, without quotes",
                     [](const toml::node& node) { return node.value_exact<bool>(); });
}

std::optional<int64_t> TomlTable::ReadInteger(std::string_view key, int64_t least,
                                              int64_t most) const {
  std::optional<int64_t> value;
  view_->Read(*this, key, value, Cat("a whole number from ", least, " to ", most),
              [&](const toml::node& node) { return IntegerOf(node, least, most); });
  return value;
}

bool TomlTable::Integers(std::string_view key, std::vector<int64_t>& values, int64_t least,
                         int64_t most) const {
  const auto element = [&](const toml::node& node) { return IntegerOf(node, least, most); };
  return view_->Read(*this, key, values, Cat("a list of whole numbers from ", least, " to ", most),
                     [&](const toml::node& node) { return ListOf<int64_t>(node, element); });
}

bool TomlTable::String(std::string_view key, std::string& value) const {
  return view_->Read(*this, key, value, "text in quotes", TextOf);
}

bool TomlTable::Strings(std::string_view key, std::vector<std::string>& values) const {
  return view_->Read(*this, key, values, R"(a list such as ["a", "b"])",
                     [](const toml::node& node) { return ListOf<std::string>(node, TextOf); });
}

bool TomlTable::AsText(std::string_view key, std::string& value) const {
  const auto item = [](const toml::node& node) {
    return node.is_number() || node.is_boolean() ? Describe(&node) : TextOf(node);
  };
  return view_->Read(*this, key, value, "text, a number, true, false or a list of those",
                     [&](const toml::node& node) -> std::optional<std::string> {
                       const auto items = ListOf<std::string>(node, item);
                       return items ? absl::StrJoin(*items, "\n") : item(node);
                     });
}

bool TomlTable::Path(std::string_view key, std::string& path) const {
  return Text(key, "a path in quotes; ~ and $ are not expanded", [&](const std::string& text) {
    if (text.starts_with('~') || text.starts_with('$')) return false;
    path = text.empty() ? text : (file_->folder / text).string();
    return true;
  });
}

bool TomlTable::Size(std::string_view key, uint64_t& bytes) const {
  return view_->Read(*this, key, bytes, R"(a size such as "512 MiB")",
                     [](const toml::node& node) -> std::optional<uint64_t> {
                       if (node.is_string()) return ParseSize(node.as_string()->get());
                       return IntegerOf(node, 0, INT64_MAX);
                     });
}

bool TomlTable::Duration(std::string_view key, std::chrono::milliseconds& value) const {
  return view_->Read(
      *this, key, value, R"(a duration such as "500ms", "30s" or "10m")",
      [](const toml::node& node) {
        return ParseDuration(IntegerOf(node, 0, 0) ? "0" : TextOf(node).value_or(""));
      });
}

bool TomlTable::Class(std::string_view key, Priority& value) const {
  return Text(key, R"("realtime", "normal" or "background")", [&](const std::string& text) {
    const absl::StatusOr<Priority> priority = ParsePriority(text);
    if (priority.ok()) value = *priority;
    return priority.ok();
  });
}

bool TomlTable::Text(std::string_view key, std::string_view expected,
                     const std::function<bool(const std::string&)>& parse) const {
  std::string accepted;
  return view_->Read(*this, key, accepted, expected, [&](const toml::node& node) {
    const std::optional<std::string> text = TextOf(node);
    return text && parse(*text) ? text : std::nullopt;
  });
}

TomlTable TomlTable::Table(std::string_view key) const {
  View& view = file_->views[{view_, std::string(key)}];
  view.prefix = Cat(view_->prefix, Printable(key), ".");
  view_->Read(*this, key, view.table, Cat("a table: [", view_->prefix, Printable(key), "]"),
              [](const toml::node& node) {
                return node.is_table() ? std::optional(node.as_table()) : std::nullopt;
              });
  return {file_, &view};
}

std::vector<std::string> TomlTable::Keys() const {
  std::vector<std::string> keys;
  if (view_->table == nullptr) return keys;
  for (const auto& [key, node] : *view_->table) keys.emplace_back(key.str());
  return keys;
}

void TomlTable::Skip(std::string_view key) const { view_->known.emplace_back(key); }

void TomlTable::Conceal(std::string_view key) const { view_->concealed.emplace_back(key); }

bool TomlTable::Has(std::string_view key) const { return view_->Find(key) != nullptr; }

bool TomlTable::IsText(std::string_view key) const {
  return Has(key) && view_->Find(key)->is_string();
}

void TomlTable::Refuse(std::string_view key, std::string_view expected) const {
  const toml::node* node = view_->Find(key);
  const toml::node* place = node != nullptr ? node : view_->table;
  const bool is_secret = node != nullptr && std::ranges::count(view_->concealed, key) > 0;
  file_->wrong_value.Note(place != nullptr ? place->source().begin.line : 1,
                          Cat(view_->prefix, Printable(key), " is ",
                              is_secret ? "wrong" : Describe(node), "; expected ", expected));
}

absl::Status TomlTable::Finish() const {
  Mistake unknown;
  for (const auto& [place, view] : file_->views) {
    if (view.table == nullptr) continue;
    for (const auto& [key, node] : *view.table) {
      if (std::find(view.known.begin(), view.known.end(), key.str()) != view.known.end()) continue;
      unknown.Note(key.source().begin.line,
                   Cat("unknown key ", Quoted(Cat(view.prefix, key.str())), "; expected one of ",
                       absl::StrJoin(view.known, ", ")));
    }
  }
  // A misspelt key is often the cause of a missing one.
  const Mistake& first = unknown.message.empty() ? file_->wrong_value : unknown;
  if (first.message.empty()) return absl::OkStatus();
  return Invalid(file_->name, ":", first.line, ": ", first.message);
}

}  // namespace nnmux

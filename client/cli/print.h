// Output for people and for scripts.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "nlohmann/json_fwd.hpp"

namespace nnmux::cli {

using Json = nlohmann::ordered_json;
using Table = std::vector<std::vector<std::string>>;

// Both escape the text, which may come from a model or another user. `alignment` has an 'l' or an
// 'r' for each column.
void PrintLine(std::string_view text);
void PrintTable(const Table& rows, std::string_view alignment);

// The lines that PrintTable() prints.
std::vector<std::string> FormatTable(const Table& rows, std::string_view alignment);

// How many of a terminal's columns printable text takes.
size_t Width(std::string_view text);
// Escapes `text`, and cuts it to `width` columns with "..." at the end.
std::string Shortened(std::string_view text, size_t width);

// A string without its quotes, and anything else as JSON.
std::string Text(const Json& value);
// On one line, in ASCII.
void PrintJson(const Json& json);

// "1.5 MiB"
std::string Bytes(double count);
// "37%", for 0.37.
std::string Percent(double share);
// "12.3 ms"
std::string Duration(double microseconds);

}  // namespace nnmux::cli

// Makes TFLite files, by the importer's own schema.
#pragma once

#include <string>
#include <string_view>

#include "flatbuffers/reflection.h"

namespace nnmux::fuzz {

// `text` is as in sketch.h. "options=Conv2D" names the table that has a node's other attributes.
std::string TfliteFromSketch(std::string_view text);

const reflection::Schema& TfliteSchema();

}  // namespace nnmux::fuzz

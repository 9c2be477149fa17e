// A library that takes the place of libnnstreamer-single.so where NNStreamer is not installed. It
// has the C functions that sub-plugins and custom filters import, under NNStreamer's names, and
// needs no GLib. It lacks the base class of the C++ sub-plugins.
#pragma once

#include "proto/nnstreamer/abi.h"

// Its booleans are ints. The caller frees any `char*` that a function returns.
#define NNS_EXPORT extern "C" [[gnu::visibility("default")]]

NNS_EXPORT char* nnsconf_get_custom_value_string(const char* group, const char* key);

// Not one of NNStreamer's, whose list of a sub-plugin's custom properties is a GLib container.
NNS_EXPORT void nnmux_visit_custom_properties(const char* framework,
                                              void (*visit)(const char* name, const char* text,
                                                            void* context),
                                              void* context);

// The library's structures as Python's built-in types. _native.pyi has their shapes.
#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

#include "qwenrt/async_engine.h"

namespace qwenrt::python {

// Messages and names may quote bytes that are not UTF-8.
nanobind::object to_text(std::string_view bytes);
nanobind::object to_exception(const Error& error);
nanobind::dict to_dict(const Model& model);
nanobind::dict to_dict(const Update& update);

}  // namespace qwenrt::python

#pragma once

#include <memory>

#include <madbind/options.hpp>
#include <madbind/transport.hpp>

namespace madbind::capture {

/// `inner`, with every packet that passes also written to `options.capture`.
result<std::shared_ptr<transport>> recorded(std::shared_ptr<transport> inner, const vendor_options& options);

}  // namespace madbind::capture

#pragma once

#include <memory>

#include <madbind/transport.hpp>

namespace madbind::verbs {

/// A private UD queue pair for each port that is opened, in one partition.
result<std::shared_ptr<transport>> make_transport(pkey partition);

}  // namespace madbind::verbs

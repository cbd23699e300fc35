#pragma once

#include <functional>
#include <memory>

#include <madbind/transport.hpp>

namespace madbind::sim {

/// An alarm in real time. It rings on a thread of its own, which starts when it is first set.
std::unique_ptr<time_source::alarm> make_steady_alarm(std::function<void()> ring);

}  // namespace madbind::sim

#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include <madbind/bind_handle.hpp>
#include <madbind/text.hpp>

#include "tools/cli/progress.hpp"

namespace madbind::tools {

/// Asks a whole fabric, with a bound on the requests that are pending.
template <class Question>
class sweep {
public:
  sweep(const sweep&) = delete;
  sweep& operator=(const sweep&) = delete;

protected:
  struct asking {
    address to;
    message request;
  };

  sweep(bind_handle bind, std::size_t window) : bind_{std::move(bind)}, window_{window} {}
  virtual ~sweep() = default;

  /// Nothing if the answer has become known while the question waited.
  virtual std::optional<asking> phrase(const Question& question) = 0;
  virtual void answered(const Question& question, const message& reply) = 0;
  virtual void unanswered(const Question& question, const error& why) = 0;

  void ask(const Question& question) { waiting_.push_back(question); }
  [[nodiscard]] std::size_t questions_left() const noexcept { return waiting_.size() + in_flight_; }

  /// Until no question is left. Throws if the port goes away.
  void run(const std::function<std::string()>& progress) {
    fill_window();
    run_with_progress(bind_, [this] { return in_flight_ == 0; }, progress);
    if (lost_) throw failure{*lost_};
  }

private:
  void fill_window() {
    for (; in_flight_ < window_ && !waiting_.empty() && !lost_; waiting_.pop_front()) {
      std::optional<asking> next = phrase(waiting_.front());
      if (!next) continue;
      ++in_flight_;
      bind_.async_request(next->to, std::move(next->request),
                          [this, question = waiting_.front()](error_code code, const message& reply) {
                            --in_flight_;
                            take(question, code, reply);
                            fill_window();
                          });
    }
  }

  void take(const Question& question, error_code code, const message& reply) {
    if (code == errc::port_gone) {
      lost_ = explain(code, reply);
    } else if (code) {
      unanswered(question, explain(code, reply));
    } else if (reply.status() != mad_status::ok) {
      unanswered(question, {errc::unsupported, "attribute " + std::to_string(raw(reply.attribute())) +
                                                   " was refused with status " + std::to_string(raw(reply.status()))});
    } else {
      answered(question, reply);
    }
  }

  bind_handle bind_;
  std::size_t window_;
  std::size_t in_flight_ = 0;
  std::deque<Question> waiting_;
  std::optional<error> lost_;
};

}  // namespace madbind::tools

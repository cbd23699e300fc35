#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "transport/sim/fabric/agent_table.hpp"
#include "transport/sim/fabric/impairments.hpp"

namespace madbind::sim {

/// Asks each SM for its state, and its SA for a record. The questions appear at the SM's port and the answers vanish
/// there, so that no count, capture, hook or seed notices them.
class roll_call {
public:
  struct answers {
    std::optional<smp::sm_state> state;
    bool has_sa = false;
  };

  /// Begins another round, and returns its number. With `unless_recent`, it may do nothing and return 0.
  std::uint32_t ask(const node_list& nodes, const agent_table& agents, const impairments& faults, time_point now,
                    bool unless_recent);

  [[nodiscard]] static bool is_answer(const wire::mad_header& sent) noexcept {
    return sent.tid >> 32 == own_tids && wire::is_response(sent);
  }
  void take_answer(const port& from, const wire::mad& reply);

  /// To that round or a later one.
  [[nodiscard]] answers of(const port& manager, std::uint32_t since) const;
  /// Whether a program that was asked has yet to answer.
  [[nodiscard]] bool awaits_answers(std::uint32_t since) const;
  /// Whether there are such, and each has the question lying unread in this process.
  [[nodiscard]] bool awaits_idle_program(const agent_table& agents, std::uint32_t since) const;

private:
  /// The upper half of a TID, which no agent has.
  static constexpr std::uint64_t own_tids = UINT32_MAX;

  /// The rounds are those of the latest question that a program has got, and of its latest answer.
  struct dialogue {
    std::uint32_t asked = 0;
    std::uint32_t answered = 0;

    [[nodiscard]] bool is_open(std::uint32_t since) const noexcept { return asked >= since && answered < since; }
  };
  struct record {
    dialogue sm;
    dialogue sa;
    smp::sm_state state{};

    /// An SM that is not master has no SA.
    [[nodiscard]] bool is_open(std::uint32_t since) const noexcept {
      return sm.is_open(since) || (sm.answered >= since && state == smp::sm_state::master && sa.is_open(since));
    }
  };

  [[nodiscard]] packet question_for(const port& manager, mgmt_class of) const;

  std::map<const port*, record> records_;
  std::uint32_t round_ = 0;
  time_point began_{};
};

}  // namespace madbind::sim

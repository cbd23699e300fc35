#include <madbind/error.hpp>

namespace madbind {
namespace {

const char* text_of(errc code) noexcept {
  switch (code) {  // No default, so that the compiler reports a code that lacks its text.
    case errc::timed_out: return "no reply";
    case errc::deadline_exceeded: return "the deadline passed";
    case errc::busy: return "the peer stayed busy";
    case errc::invalid_reply: return "the peer answered with another method, attribute or modifier";
    case errc::too_many_redirects: return "redirected too often";
    case errc::unusable_redirect: return "redirected to an address that this port cannot use";
    case errc::transfer_stopped: return "the peer stopped the transfer for lack of resources";
    case errc::transfer_aborted: return "the peer aborted the transfer";
    case errc::transfer_stalled: return "the peer fell silent during the transfer";
    case errc::transfer_unconfirmed: return "everything was sent, but the final acknowledgement never came";
    case errc::protocol_violation: return "the peer broke the RMPP protocol";
    case errc::message_too_large: return "the message is too large";
    case errc::queue_full: return "too much is pending on the port";
    case errc::duplicate_reply: return "a reply to that request is already being sent";
    case errc::invalid_message: return "the message's size, method or route does not fit its class or this operation";
    case errc::invalid_argument: return "an option is out of range";
    case errc::unbound: return "the handle was unbound";
    case errc::port_down: return "the local port is not active (is the link up, and a subnet manager running?)";
    case errc::port_gone: return "the local port has gone";
    case errc::transport_stalled: return "the transport has stopped taking packets";
    case errc::no_transport: return "no transport is usable";
    case errc::no_such_port: return "there is no such port";
    case errc::in_use: return "it already has an owner on this port";
    case errc::unsupported: return "the port or transport does not support that";
    case errc::not_found: return "nobody has that address";
    case errc::bad_file: return "the file is not valid";
    case errc::no_agreement: return "the two ends have no transport that works";
    case errc::link_closed: return "the peer has closed the link";
    case errc::link_broken: return "the peer of the link has fallen silent";
    case errc::refused: return "the peer refused it";
    case errc::bad_topology: return "the topology is not valid";
    case errc::no_such_node: return "the fabric has no such node";
    case errc::fabric_unreachable: return "the simulated fabric cannot be reached";
  }
  return "unknown madbind error";
}

struct category final : boost::system::error_category {
  // With an id, codes compare equal even in a process that holds two copies of this file.
  constexpr category() noexcept : error_category{0x6d616462696e6401} {}

  [[nodiscard]] const char* name() const noexcept override { return "madbind"; }
  [[nodiscard]] std::string message(int code) const override { return text_of(static_cast<errc>(code)); }
};

}  // namespace

const boost::system::error_category& mad_category() noexcept {
  static const category instance;
  return instance;
}

}  // namespace madbind

#include <fmt/core.h>
#include <sys/socket.h>

#include <array>

#include "tools/cli/json.hpp"
#include "tools/cli/record_text.hpp"
#include "tools/commands/acm/protocol.hpp"
#include "tools/commands/acm/server.hpp"
#include "tools/commands/subcommands.hpp"
#include "transport/base/posix.hpp"

namespace madbind::tools {
namespace {

struct resolve_arguments {
  std::string socket{acm::usual_socket};
  std::string destination;
  std::string source;
  std::optional<host::kind> kind;
  unsigned timeout_ms = 60'000;
  bool ask_sa = false;
  bool json = false;
};

class daemon_socket {
public:
  explicit daemon_socket(const resolve_arguments& given) : socket_{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)} {
    if (!socket_) throw failure{base::errno_error("cannot make a socket")};
    const sockaddr_un address = acm::socket_address(given.socket);
    const timeval patience{given.timeout_ms / 1000, static_cast<suseconds_t>(given.timeout_ms % 1000) * 1000};
    for (const int direction : {SO_RCVTIMEO, SO_SNDTIMEO})
      ::setsockopt(socket_.get(), SOL_SOCKET, direction, &patience, sizeof(patience));
    if (::connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
      throw std::runtime_error{base::errno_error("no daemon answers on " + base::quote(given.socket)).message() +
                               "; start madbind acm, or name its --socket"};
    }
  }

  result<sa::path_record> ask(const resolution::lookup& wanted) {
    const std::string request = acm::request_for(wanted);
    ::send(socket_.get(), request.data(), request.size(), MSG_NOSIGNAL);
    std::string answer = receive(sizeof(acm::header));
    const std::optional<std::size_t> size = acm::size_of(acm::header_of(answer));
    if (!size) throw std::runtime_error{"what answers on that socket is not a resolver"};
    if (*size > answer.size()) answer += receive(*size - answer.size());
    return acm::path_in(answer);
  }

private:
  std::string receive(std::size_t size) {
    std::string bytes(size, '\0');
    errno = 0;
    if (::recv(socket_.get(), bytes.data(), size, MSG_WAITALL) == static_cast<ssize_t>(size)) return bytes;
    throw std::runtime_error{errno == EAGAIN ? "the daemon did not answer in time" : "the daemon has hung up"};
  }

  base::unique_fd socket_;
};

host address_in(const std::string& text, std::optional<host::kind> kind) {
  // What --as says of IPv4 goes for IPv6 too.
  std::optional<host> address = kind ? host::parse(text, *kind) : host::parse(text);
  if (!address && kind == host::kind::ipv4) address = host::parse(text, host::kind::ipv6);
  if (!address)
    throw usage_error{base::quote(text) + " is not " +
                      (kind ? "what --as says" : "a name of up to 64 bytes, an IP address, a GID or a unicast LID")};
  return *address;
}

void print(const sa::path_record& path, bool json) {
  std::vector<column> columns;
  std::vector<cell> row;
  sa::path_record::for_each_field(
      [&](const sa::field& field, const auto& value) {
        columns.push_back({key_of(field), ""});
        row.push_back(shown(value));
      },
      path);
  if (json) return print_json_object(columns, row);
  constexpr std::array<column, 8> usual{{{"", "SLID"},
                                         {"", "DLID"},
                                         {"", "SGID"},
                                         {"", "DGID"},
                                         {"", "PKEY"},
                                         {"", "SL"},
                                         {"", "MTU"},
                                         {"", "RATE GBPS"}}};
  print_table(usual, 1, [&path](std::size_t /*only*/) -> std::vector<cell> {
    return {shown(path.slid), shown(path.dlid), shown(path.sgid), shown(path.dgid),
            shown(path.pkey), shown(path.sl),   shown(path.mtu),  shown(path.rate)};
  });
}

int resolve(const resolve_arguments& given) {
  resolution::lookup wanted{address_in(given.destination, given.kind)};
  if (!given.source.empty()) wanted.source = address_in(given.source, given.kind);
  if (wanted.source && (wanted.source->type() >= host::kind::gid) != (wanted.destination.type() >= host::kind::gid)) {
    throw usage_error{"--source and DEST must both be a GID or LID, or neither"};
  }
  daemon_socket daemon{given};
  result<sa::path_record> path = daemon.ask(wanted);
  // The protocol has that flag for a path only.
  if (path && given.ask_sa) path = daemon.ask({.destination = path->dgid, .source = path->sgid, .ask_sa = true});
  if (!path)
    throw std::runtime_error{
        fmt::format("cannot resolve {}: {}", base::quote(given.destination), path.error().message())};
  print(*path, given.json);
  return 0;
}

}  // namespace

void add_resolve(command& top) {
  command own = top.add("resolve", "Ask madbind acm, or ibacm, for the path to a host",
                        "madbind resolve --socket /tmp/acm.sock node7");
  auto& given = own.performs<resolve_arguments>(resolve);
  own.text("DEST", "", "A name, IP address, GID or LID", given.destination).required();
  own.text("--socket", "PATH", "The daemon's. Default: " + given.socket, given.socket);
  own.text("--source", "ADDRESS", "One of the daemon's own, to choose the port and partition", given.source);
  own.checked("--as", "KIND",
              "name, ip, gid or lid. Default: a number is a LID, and what starts with fe80 or fec0 a GID",
              "name, ip, gid or lid", [&given](const std::string& text) {
                for (const auto& [word, kind] : {std::pair{"name", host::kind::name},
                                                 {"ip", host::kind::ipv4},
                                                 {"gid", host::kind::gid},
                                                 {"lid", host::kind::lid}}) {
                  if (text == word) given.kind = kind;
                }
                return given.kind.has_value();
              });
  own.flag("--ask-sa", "Have the daemon ask the SA for the route, whatever it has cached", given.ask_sa);
  own.number<unsigned>("--timeout", "MS", "The wait for the daemon. Default: 60000", given.timeout_ms, 1);
  own.flag("--json", "Print the path as one object", given.json);
}

}  // namespace madbind::tools

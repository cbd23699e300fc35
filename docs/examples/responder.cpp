// A service in a vendor class, which tells its process ID. With a LID as its argument, it is the client.
#include <unistd.h>

#include <iostream>

#include <madbind/text.hpp>
#include <madbind/vendor.hpp>

using namespace madbind;

constexpr mgmt_class our_class{0x31};
constexpr std::uint32_t our_oui = 0x001405;  // Use your own company's.
constexpr attribute process_id{0xff00};

[[noreturn]] void serve(const vendor& ports) {
  bind_handle server = ports.bind({.mgmt_class = our_class, .methods = {method::get}, .oui = our_oui}).value();
  std::cout << "serving on LID " << raw(server.port().lid) << '\n' << std::flush;
  for (;;) {
    const message request = server.receive().value();
    const bool known = request.attribute() == process_id;
    message reply = make_reply(request, known ? mad_status::ok : mad_status::unsupported_attribute);
    if (known) reply.data_as<wire::be32>() = static_cast<std::uint32_t>(::getpid());
    if (const auto sent = server.reply(std::move(reply)); !sent) std::cerr << sent.error().message() << '\n';
  }
}

int ask(const vendor& ports, lid server) {
  bind_handle client = ports.bind({.mgmt_class = our_class, .oui = our_oui}).value();
  const message reply = client.request({.lid = server}, {our_class, method::get, process_id}).value();
  if (reply.status() != mad_status::ok) {
    std::cerr << "no such service there\n";
    return 1;
  }
  std::cout << "process " << reply.data_as<wire::be32>() << '\n';
  return 0;
}

int main(int argc, char** argv) try {
  const vendor ports = vendor::open().value();
  if (argc == 1) serve(ports);
  return ask(ports, parse_lid(argv[1]).value_or(lid{}));
} catch (const failure& problem) {
  std::cerr << problem.what() << '\n';
  return 1;
}

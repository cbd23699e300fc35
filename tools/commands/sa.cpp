#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <chrono>
#include <sstream>

#include <madbind/sa/client.hpp>
#include <madbind/text.hpp>

#include "tools/cli/common_options.hpp"
#include "tools/cli/json.hpp"
#include "tools/cli/node_names.hpp"
#include "tools/cli/progress.hpp"
#include "tools/cli/record_text.hpp"
#include "tools/commands/subcommands.hpp"
#include "transport/ib/link_rate.hpp"

namespace madbind::tools {
namespace {

using namespace std::chrono_literals;

struct kind_text {
  std::string name;
  std::string help;
  std::string example;
  /// The fields that a table for people shows. The rows are sorted by the first three.
  std::string columns;
};

struct common_arguments {
  port_arguments port;
  bool json = false;
  std::uint64_t sm_key = 0;
  std::string names;  ///< The path of a node name map.
};

template <class Query>
struct table_arguments : common_arguments {
  Query filter;
  std::vector<std::string> sources;
  std::vector<std::string> destinations;
};

/// `start` begins one query on the client that it is given.
template <class Record, class Start>
sa::table<Record> fetch(const common_arguments& given, duration usual_timeout, Start start) {
  sa::client_options options{.sm_key = given.sm_key, .requests = given.port.requests};
  options.requests.timeout = options.requests.timeout.value_or(usual_timeout);
  options.requests.retries = options.requests.retries.value_or(4);
  const local_ports ports{given.port};
  const sa::client client = sa::client::open(ports, options).value();
  return with_progress<sa::table<Record>>(client.bind(), [&](const auto& done) { start(client, done); }).value();
}

std::string spelled(std::string_view key, char between_words) {
  std::string text{key};
  std::ranges::replace(text, '_', between_words);
  return text;
}

/// `make_row` gives every field, in the order of `keys`.
void print_records(const common_arguments& given, const std::string& for_people, std::span<const std::string_view> keys,
                   std::size_t rows, const row_maker& make_row) {
  std::vector<std::size_t> chosen;
  std::vector<std::string> headings;
  std::istringstream names{for_people};
  for (std::string name; names >> name;) {
    chosen.push_back(static_cast<std::size_t>(std::ranges::find(keys, name) - keys.begin()));
    std::string& heading = headings.emplace_back(spelled(name, ' '));
    std::ranges::transform(heading, heading.begin(),
                           [](unsigned char letter) { return static_cast<char>(std::toupper(letter)); });
  }
  std::vector<std::pair<std::array<cell, 3>, std::size_t>> sorted;
  sorted.reserve(rows);
  for (std::size_t index = 0; index < rows; ++index) {
    const std::vector<cell> row = make_row(index);
    sorted.push_back({{row[chosen[0]], row[chosen[1]], row[chosen[2]]}, index});
  }
  std::ranges::sort(sorted);

  std::vector<column> columns;
  if (given.json) {
    for (const std::string_view key : keys) columns.push_back({key, ""});
    return print_json_array(columns, sorted.size(), [&](std::size_t index) { return make_row(sorted[index].second); });
  }
  for (const std::string& heading : headings) columns.push_back({"", heading});
  print_table(columns, sorted.size(), [&](std::size_t index) {
    const std::vector<cell> all = make_row(sorted[index].second);
    std::vector<cell> row;
    row.reserve(chosen.size());
    for (const std::size_t at : chosen) row.push_back(all[at]);
    return row;
  });
}

/// What a table of ports shows in place of PortInfo's codes.
constexpr std::array<std::string_view, 2> port_word_keys{"link", "rate"};

std::vector<cell> port_words(const sa::port_record& port) {
  constexpr std::array<std::string_view, 8> physical{"unknown",  "sleep", "polling",    "disabled",
                                                     "training", "up",    "recovering", "test"};
  std::array<std::byte, sa::port_record::size> bytes{};
  sa::encode(port, bytes);
  const link_rate rate =
      ib::active_rate_in(wire::view<wire::port_info>(std::span{bytes}.last(sizeof(wire::port_info))));
  return {std::string{physical.at(port.physical_state < physical.size() ? port.physical_state : 0)},
          port.state > port_state::down && port.port != 0 ? to_string(rate) : cell{}};
}

template <class Query, class Record>
int print(const table_arguments<Query>& given, const kind_text& kind, const sa::table<Record>& records) {
  std::vector<std::string_view> keys;
  Record::for_each_field([&keys](const sa::field& field) { keys.push_back(key_of(field)); });
  const bool in_words = std::is_same_v<Record, sa::port_record> && !given.json;
  if (in_words) keys.insert(keys.end(), port_word_keys.begin(), port_word_keys.end());
  const node_names names{given.names};
  print_records(given, kind.columns, keys, records.size(), [&](std::size_t index) {
    std::vector<cell> row;
    row.reserve(keys.size());
    const Record record = records[index];
    Record::for_each_field([&row](const sa::field&, const auto& value) { row.push_back(shown(value)); }, record);
    if constexpr (std::is_same_v<Record, sa::node_record>)
      row.back() = names.name_of(record.node_guid, record.description.view());
    if constexpr (std::is_same_v<Record, sa::port_record>) {
      if (in_words) std::ranges::move(port_words(record), std::back_inserter(row));
    }
    return row;
  });
  return 0;
}

void add_filter(command& to, const sa::field& field, const std::function<void(typed_value&)>& store) {
  // --port and --sm-key are our own.
  if (field.name == "sm_key") return;
  const std::string name = fmt::format("--{}", field.name == "port" ? "port-number" : spelled(key_of(field), '-'));
  const auto take = [name, field, store](const std::string& text) {
    typed_value typed{text, field.width};
    store(typed);
    if (!typed.wanted.empty())
      throw usage_error{fmt::format("{} takes {}, not {}", name, typed.wanted, base::quote(text))};
    return true;
  };
  to.checked(name, "VALUE", fmt::format("Only the records with this {}", key_of(field)), "", take).group("Filters");
}

template <class Query, class Job>
std::pair<command, table_arguments<Query>*> add_kind(command& sa, const kind_text& kind, Job job) {
  command own = sa.add(kind.name, kind.help, fmt::format("madbind sa {} {}", kind.name, kind.example));
  auto& given = own.performs<table_arguments<Query>>(
      [kind, job](const table_arguments<Query>& arguments) { return print(arguments, kind, job(arguments)); });
  own.flag("--json", "Print one array, with an object for each record", given.json);
  if (std::is_same_v<Query, sa::node_query>) add_node_name_map(own, given.names);
  add_sm_key(own, given.sm_key);
  add_port_options(own, given.port);
  Query::for_each_field(
      [&own]<class Value>(const sa::field& field, std::optional<Value>& wanted) {
        if constexpr (!std::ranges::range<Value>)
          add_filter(own, field, [&wanted](typed_value& typed) { typed.into(wanted); });
      },
      given.filter);
  return {own, &given};
}

template <class Query>
void add_table(command& sa, const kind_text& kind) {
  add_kind<Query>(sa, kind, [](const table_arguments<Query>& given) {
    // The SA works out every path before it sends the first, and does so again for each repeat of the query.
    const bool all_paths = std::is_same_v<Query, sa::path_query> && given.filter == Query{};
    return fetch<sa::record_of<Query>>(
        given, all_paths ? 4s : 1s,
        [&given](const sa::client& client, const auto& done) { client.async_get_table(given.filter, done); });
  });
}

std::vector<gid> gids_in(const std::vector<std::string>& texts) {
  if (texts.size() > 255) throw usage_error{"--from and --to can each be given up to 255 times"};
  std::vector<gid> gids;
  for (const std::string& text : texts) {
    const std::optional<gid> next = parse_gid(text);
    if (!next) throw usage_error{"--from and --to take a GID, not " + base::quote(text)};
    gids.push_back(*next);
  }
  return gids;
}

sa::table<sa::path_record> paths_between(const table_arguments<sa::path_query>& given) {
  const sa::path_query& like = given.filter;
  if (like.sgid || like.dgid || like.slid || like.dlid)
    throw usage_error{"the ends of these paths are given by --from and --to"};
  const std::vector<gid> sources = gids_in(given.sources);
  const std::vector<gid> destinations = gids_in(given.destinations);
  sa::path_query enough = like;
  if (!enough.path_count) enough.path_count = 127;
  return fetch<sa::path_record>(given, 1s, [&](const sa::client& client, const auto& done) {
    client.async_paths_between(sources, destinations, enough, done);
  });
}

}  // namespace

void add_sa(command& top) {
  command sa = top.add("sa", "Print a table of the subnet administrator's", "madbind sa nodes --json");
  const std::string path_columns = "slid dlid sgid dgid pkey sl mtu rate_gbps";
  add_table<sa::node_query>(sa, {"nodes", "Each port of a CA or router, and each switch", "--type switch",
                                 "lid type node_guid port port_guid ports description"});
  add_table<sa::port_query>(sa, {"ports", "The PortInfo of each port", "--lid 2 --state down",
                                 "lid port state link rate lmc sm_lid neighbor_mtu"});
  add_table<sa::link_query>(
      sa, {"links", "Each link, from both of its ends", "--from-lid 2", "from_lid from_port to_lid to_port"});
  add_table<sa::switch_query>(sa, {"switches", "The SwitchInfo of each switch", "--json",
                                   "lid linear_top linear_capacity multicast_top multicast_capacity life_time"});
  add_table<sa::path_query>(sa, {"paths", "The paths between all ports, or some", "--slid 1 --dlid 7", path_columns});
  auto [multipath, ends] =
      add_kind<sa::path_query>(sa,
                               {"multipath", "The paths from each of some ports to each of some others",
                                "--from fe80::200:0:100:3 --to fe80::200:0:100:5 --to fe80::200:0:100:7", path_columns},
                               paths_between);
  multipath.texts("--from", "GID", "A source; may be repeated", ends->sources).required();
  multipath.texts("--to", "GID", "A destination; may be repeated", ends->destinations).required();
  add_table<sa::service_query>(
      sa, {"services", "The services that have been registered", "--json", "id gid pkey lease name"});
  add_table<sa::member_query>(sa, {"members", "The multicast groups or, with --sm-key, each member of each",
                                   "--sm-key 1", "mlid mgid port_gid pkey sl mtu rate_gbps join_state"});
  add_table<sa::pkey_query>(
      sa, {"pkeys", "The P_Key tables; needs --sm-key", "--sm-key 1 --lid 1", "lid port block pkeys"});
  add_table<sa::guid_query>(sa, {"guids", "The GUID tables", "--lid 1", "lid block guids"});
  add_table<sa::sm_query>(sa, {"sms", "The subnet managers. State 3 is the master's, and 2 a standby's", "--json",
                               "lid guid priority state activity_count"});
  add_table<sa::linear_table_query>(
      sa, {"lfts", "The linear forwarding tables, in blocks of 64 LIDs", "--lid 2", "lid block ports"});
  add_table<sa::multicast_table_query>(
      sa, {"mfts", "The multicast forwarding tables, in blocks of 32 LIDs and 16 ports", "--lid 2",
           "lid block position port_masks"});
  add_table<sa::inform_query>(sa, {"subscriptions", "The subscriptions to traps", "--sm-key 1",
                                   "subscriber qp trap type producer generic first_lid last_lid"});
}

}  // namespace madbind::tools

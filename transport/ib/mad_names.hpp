// The names that the specification gives to classes, methods and attributes. Each is null for a number without one.
#pragma once

#include <span>
#include <string>
#include <utility>

#include <madbind/types.hpp>
#include <madbind/wire/mad.hpp>

namespace madbind::ib {

using named = std::pair<unsigned, const char*>;

const char* name_in(std::span<const named> table, unsigned number) noexcept;

const char* class_name(mgmt_class of) noexcept;
const char* method_name(mgmt_class of, method asking) noexcept;
const char* attribute_name(mgmt_class of, attribute about) noexcept;

/// As the specification writes it: SubnGet(NodeInfo). What has no name is given as a number.
std::string subject_of(const wire::mad_header& header);

}  // namespace madbind::ib

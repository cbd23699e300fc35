#include "transport/ib/mad_names.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace madbind::ib {
namespace {

constexpr std::array classes{named{0x01, "Subn"},    named{0x03, "SubnAdm"}, named{0x04, "Perf"}, named{0x05, "BM"},
                             named{0x06, "DevMgt"},  named{0x07, "ComMgt"},  named{0x08, "SNMP"}, named{0x10, "DevAdm"},
                             named{0x11, "BootMgt"}, named{0x12, "BIS"},     named{0x21, "CC"},   named{0x81, "Subn"}};

constexpr std::array methods{named{0x01, "Get"},     named{0x02, "Set"},       named{0x03, "Send"},
                             named{0x05, "Trap"},    named{0x06, "Report"},    named{0x07, "TrapRepress"},
                             named{0x81, "GetResp"}, named{0x86, "ReportResp"}};

constexpr std::array sa_methods{named{0x12, "GetTable"},  named{0x13, "GetTraceTable"}, named{0x14, "GetMulti"},
                                named{0x15, "Delete"},    named{0x92, "GetTableResp"},  named{0x94, "GetMultiResp"},
                                named{0x95, "DeleteResp"}};

constexpr std::array attributes{named{0x01, "ClassPortInfo"}, named{0x02, "Notice"}, named{0x03, "InformInfo"}};

constexpr std::array smp_attributes{named{0x10, "NodeDescription"},
                                    named{0x11, "NodeInfo"},
                                    named{0x12, "SwitchInfo"},
                                    named{0x14, "GUIDInfo"},
                                    named{0x15, "PortInfo"},
                                    named{0x16, "P_KeyTable"},
                                    named{0x17, "SLtoVLMappingTable"},
                                    named{0x18, "VLArbitrationTable"},
                                    named{0x19, "LinearForwardingTable"},
                                    named{0x1a, "RandomForwardingTable"},
                                    named{0x1b, "MulticastForwardingTable"},
                                    named{0x1c, "LinkSpeedWidthPairsTable"},
                                    named{0x1d, "VendorSpecificMadsTable"},
                                    named{0x1e, "HierarchyInfo"},
                                    named{0x20, "SMInfo"},
                                    named{0x30, "VendorDiag"},
                                    named{0x31, "LedInfo"},
                                    named{0x32, "CableInfo"},
                                    named{0x33, "PortInfoExtended"}};

constexpr std::array sa_attributes{named{0x11, "NodeRecord"},
                                   named{0x12, "PortInfoRecord"},
                                   named{0x13, "SLtoVLMappingTableRecord"},
                                   named{0x14, "SwitchInfoRecord"},
                                   named{0x15, "LinearForwardingTableRecord"},
                                   named{0x16, "RandomForwardingTableRecord"},
                                   named{0x17, "MulticastForwardingTableRecord"},
                                   named{0x18, "SMInfoRecord"},
                                   named{0x19, "LinkSpeedWidthPairsTableRecord"},
                                   named{0x20, "LinkRecord"},
                                   named{0x30, "GuidInfoRecord"},
                                   named{0x31, "ServiceRecord"},
                                   named{0x33, "P_KeyTableRecord"},
                                   named{0x35, "PathRecord"},
                                   named{0x36, "VLArbitrationTableRecord"},
                                   named{0x38, "MCMemberRecord"},
                                   named{0x39, "TraceRecord"},
                                   named{0x3a, "MultiPathRecord"},
                                   named{0x3b, "ServiceAssociationRecord"},
                                   named{0x3c, "HierarchyInfoRecord"},
                                   named{0x3d, "CableInfoRecord"},
                                   named{0x3e, "PortInfoExtendedRecord"},
                                   named{0xf3, "InformInfoRecord"}};

constexpr std::array performance_attributes{named{0x12, "PortCounters"}, named{0x1d, "PortCountersExtended"}};

constexpr std::array cm_attributes{named{0x10, "ConnectRequest"},
                                   named{0x11, "MsgRcptAck"},
                                   named{0x12, "ConnectReject"},
                                   named{0x13, "ConnectReply"},
                                   named{0x14, "ReadyToUse"},
                                   named{0x15, "DisconnectRequest"},
                                   named{0x16, "DisconnectReply"},
                                   named{0x17, "ServiceIDResReq"},
                                   named{0x18, "ServiceIDResReqResp"},
                                   named{0x19, "LoadAlternatePath"},
                                   named{0x1a, "AlternatePathResponse"},
                                   named{0x1b, "SuggestAlternatePath"},
                                   named{0x1c, "SuggestPathResponse"}};

}  // namespace

const char* name_in(std::span<const named> table, unsigned number) noexcept {
  const auto found = std::ranges::find(table, number, &named::first);
  return found == table.end() ? nullptr : found->second;
}

const char* class_name(mgmt_class of) noexcept { return name_in(classes, raw(of)); }

const char* method_name(mgmt_class of, method asking) noexcept {
  const char* own = of == mgmt_class::subnet_admin ? name_in(sa_methods, raw(asking)) : nullptr;
  return own != nullptr ? own : name_in(methods, raw(asking));
}

const char* attribute_name(mgmt_class of, attribute about) noexcept {
  if (const char* common = name_in(attributes, raw(about))) return common;
  if (is_smp(of)) return name_in(smp_attributes, raw(about));
  if (of == mgmt_class::subnet_admin) return name_in(sa_attributes, raw(about));
  if (of == mgmt_class::performance) return name_in(performance_attributes, raw(about));
  return of == mgmt_class::communication ? name_in(cm_attributes, raw(about)) : nullptr;
}

std::string subject_of(const wire::mad_header& header) {
  const char* prefix = class_name(header.mgmt_class);
  const char* verb = method_name(header.mgmt_class, header.method);
  const char* name = attribute_name(header.mgmt_class, attribute{header.attribute.value()});
  return fmt::format("{}{}({}{})", prefix == nullptr ? fmt::format("class {:#04x} ", raw(header.mgmt_class)) : prefix,
                     verb == nullptr ? fmt::format(" method {:#04x}", raw(header.method)) : verb,
                     name == nullptr ? fmt::format("attribute {:#06x}", header.attribute.value()) : name,
                     header.modifier == 0 ? "" : fmt::format(", modifier {:#x}", header.modifier.value()));
}

}  // namespace madbind::ib

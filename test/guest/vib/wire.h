// What the module and the bridge say to each other through /dev/vib. GUIDs and prefixes are in host order.
#pragma once

#include <linux/ioctl.h>
#include <linux/types.h>

// NOLINTBEGIN(modernize-*, cppcoreguidelines-*, performance-enum-size): this is C, and the kernel includes it too.
enum { VIB_DEVICES = 8, VIB_PORTS = 4, VIB_GUIDS = 32, VIB_PKEYS = 64, VIB_MAD_SIZE = 256 };

// The module waits for a VIB_ANSWER to each of the kinds after it, and has one such call open at a time.
enum vib_kind {
  VIB_PACKET,
  VIB_ANSWER,
  VIB_ASK_AGENT,  // The answer's value is a vib_verdict.
  VIB_SET_SM,     // The value is 0 or 1.
  VIB_SET_HOST,   // The value is a vib_host.
};
enum vib_verdict { VIB_PASSED, VIB_ANSWERED, VIB_CONSUMED };
enum vib_host { VIB_NO_HOST, VIB_HOST_WITH_QP0, VIB_HOST_WITHOUT_QP0 };

// What is read and written. "Peer" is the other end, whichever way the packet goes.
struct vib_record {
  __u8 mad[VIB_MAD_SIZE];
  __u64 peer_prefix, peer_guid;
  __u64 own_prefix, own_guid;  // Of a packet that comes in: where it was sent to, which may be a group.
  __u32 peer_qp, own_qp, qkey, flow_label;
  __u16 peer_lid, pkey_index;
  __u8 kind, value, device, port;
  __u8 service_level, path_bits, has_grh, traffic_class, hop_limit, gid_index;
};

// A port as it is now. Widths, speeds and states are numbered as in the kernel.
struct vib_port {
  __u64 node_guid, system_guid, prefix;
  __u64 guids[VIB_GUIDS];
  char description[64];
  __u32 capabilities, vendor_id;
  __u16 pkeys[VIB_PKEYS];
  __u16 lid, sm_lid, device_id, speed;
  __u8 device, number, port_count, state, physical_state, lmc, sm_service_level, mtu, width, reregister;
};

#define VIB_DESCRIBE_PORT _IOW('v', 1, struct vib_port)
// NOLINTEND(modernize-*, cppcoreguidelines-*, performance-enum-size)

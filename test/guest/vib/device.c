// The devices and their ports, and the files in /sys/module/vib/parameters that control them.
#include <linux/delay.h>
#include <linux/module.h>
#include <rdma/ib_mad.h>

#include "vib.h"

static struct vib_port ports[VIB_DEVICES][VIB_PORTS];
static struct vib_device* devices[VIB_DEVICES];

static unsigned int query_delay_ms;
module_param(query_delay_ms, uint, 0644);
static unsigned int queries;  // Of ports and P_Keys: what costs a real adapter firmware commands.
module_param(queries, uint, 0644);

struct vib_device* vib_device_at(u8 index) { return index < VIB_DEVICES ? devices[index] : NULL; }

static const struct vib_port* port_of(struct ib_device* base, u32 number) {
  return &ports[vib_of(base)->index][number - 1];
}

u16 vib_pkey(const struct vib_device* device, u32 port, u16 index) {
  return index < VIB_PKEYS ? ports[device->index][port - 1].pkeys[index] : 0;
}

static void raise_event(struct vib_device* device, u8 port, enum ib_event_type type) {
  const struct ib_event event = {.device = &device->base, .element.port_num = port, .event = type};
  ib_dispatch_event(&event);
}

// The events are mlx5's, which has none for Armed or for a new SM.
void vib_describe_port(const struct vib_port* now) {
  guard(spinlock_irqsave)(&vib_lock);
  struct vib_port* kept = &ports[now->device][now->number - 1];
  struct vib_device* device = devices[now->device];
  const struct vib_port was = *kept;
  *kept = *now;
  if (!device) return;
  if (now->state != was.state && now->state != IB_PORT_ARMED) {
    raise_event(device, now->number, now->state == IB_PORT_ACTIVE ? IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR);
  }
  if (now->lid != was.lid) raise_event(device, now->number, IB_EVENT_LID_CHANGE);
  if (memcmp(now->pkeys, was.pkeys, sizeof(was.pkeys))) raise_event(device, now->number, IB_EVENT_PKEY_CHANGE);
  if (now->prefix != was.prefix || memcmp(now->guids, was.guids, sizeof(was.guids))) {
    raise_event(device, now->number, IB_EVENT_GID_CHANGE);
  }
  if (now->reregister) raise_event(device, now->number, IB_EVENT_CLIENT_REREGISTER);
}

static int query_device(struct ib_device* base, struct ib_device_attr* out, struct ib_udata* udata) {
  const struct vib_port* first = port_of(base, 1);
  *out = (struct ib_device_attr){
      .sys_image_guid = cpu_to_be64(first->system_guid),
      .vendor_id = first->vendor_id,
      .vendor_part_id = first->device_id,
      .max_mr_size = U32_MAX,
      .page_size_cap = PAGE_SIZE,
      .max_qp = 1024,
      .max_qp_wr = 16384,
      .max_send_sge = 2,
      .max_recv_sge = 1,
      .max_cq = 1024,
      .max_cqe = 65536,
      .max_mr = 65536,
      .max_pd = 1024,
      .max_ah = INT_MAX,
      .max_mcast_grp = 1024,
      .max_pkeys = VIB_PKEYS,
  };
  return 0;
}

static int query_port(struct ib_device* base, u32 number, struct ib_port_attr* out) {
  const struct vib_port* port = port_of(base, number);
  ++queries;
  if (query_delay_ms) msleep(query_delay_ms);
  guard(spinlock_irqsave)(&vib_lock);
  *out = (struct ib_port_attr){
      .subnet_prefix = port->prefix,
      .state = port->state,
      .phys_state = port->physical_state,
      .max_mtu = IB_MTU_4096,
      .active_mtu = port->mtu,
      .gid_tbl_len = VIB_GUIDS,
      .pkey_tbl_len = VIB_PKEYS,
      .port_cap_flags = port->capabilities | (vib_of(base)->grh_required ? IB_PORT_SM_DISABLED : 0),
      .max_msg_sz = VIB_MAD_SIZE,
      .lid = port->lid,
      .lmc = port->lmc,
      .sm_lid = port->sm_lid,
      .sm_sl = port->sm_service_level,
      .subnet_timeout = 18,
      .max_vl_num = 4,
      .active_width = port->width,
      .active_speed = port->speed,
  };
  return 0;
}

static int query_gid(struct ib_device* base, u32 number, int index, union ib_gid* out) {
  const struct vib_port* port = port_of(base, number);
  out->global.subnet_prefix = port->guids[index] ? cpu_to_be64(port->prefix) : 0;
  out->global.interface_id = cpu_to_be64(port->guids[index]);
  return 0;
}

static int query_pkey(struct ib_device* base, u32 number, u16 index, u16* out) {
  ++queries;
  *out = vib_pkey(vib_of(base), number, index);
  return index < VIB_PKEYS ? 0 : -EINVAL;
}

// A port that needs a GRH is a virtual function's, and so has no QP0.
static int get_port_immutable(struct ib_device* base, u32 number, struct ib_port_immutable* out) {
  out->pkey_tbl_len = VIB_PKEYS;
  out->gid_tbl_len = VIB_GUIDS;
  out->max_mad_size = IB_MGMT_MAD_SIZE;
  out->core_cap_flags = RDMA_CORE_PORT_IBA_IB;
  if (vib_of(base)->grh_required) out->core_cap_flags ^= RDMA_CORE_CAP_IB_SMI | RDMA_CORE_CAP_IB_GRH_REQUIRED;
  return 0;
}

static int modify_port(struct ib_device* base, u32 number, int mask, struct ib_port_modify* change) {
  struct vib_record call = {.kind = VIB_SET_SM, .device = vib_of(base)->index, .port = number};
  call.value = (change->set_port_cap_mask & IB_PORT_SM) != 0;
  return call.value || (change->clr_port_cap_mask & IB_PORT_SM) ? vib_call(&call) : 0;
}

static bool is_for_an_agent(const struct ib_mad_hdr* header) {
  const u8 of = header->mgmt_class;
  return !(header->method & IB_MGMT_METHOD_RESP) &&
         (of == IB_MGMT_CLASS_SUBN_LID_ROUTED || of == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE ||
          of == IB_MGMT_CLASS_PERF_MGMT || of == IB_MGMT_CLASS_CONG_MGMT || of == 0x09 || of == 0x0a);
}

// The fabric's agents stand for the firmware.
static int process_mad(struct ib_device* base, int flags, u32 number, const struct ib_wc* arrival,
                       const struct ib_grh* grh, const struct ib_mad* in, struct ib_mad* out, size_t* out_size,
                       u16* out_pkey_index) {
  if (!is_for_an_agent(&in->mad_hdr)) return IB_MAD_RESULT_SUCCESS;
  struct vib_record call = {.kind = VIB_ASK_AGENT, .device = vib_of(base)->index, .port = number};
  call.peer_lid = arrival ? arrival->slid : 0;
  memcpy(call.mad, in, VIB_MAD_SIZE);
  if (vib_call(&call)) return IB_MAD_RESULT_FAILURE;
  if (call.value == VIB_PASSED) return IB_MAD_RESULT_SUCCESS;
  memcpy(out, call.mad, VIB_MAD_SIZE);
  return IB_MAD_RESULT_SUCCESS | (call.value == VIB_ANSWERED ? IB_MAD_RESULT_REPLY : IB_MAD_RESULT_CONSUMED);
}

static int alloc_ucontext(struct ib_ucontext* context, struct ib_udata* udata) { return 0; }
static void end_ucontext(struct ib_ucontext* context) {}

struct vib_context {
  struct ib_ucontext base;
};

static const struct ib_device_ops device_ops = {
    .owner = THIS_MODULE,
    // With these two, rdma-core's provider for hfi1 drives the device by plain commands, so we need none of our own.
    .driver_id = RDMA_DRIVER_HFI1,
    .uverbs_abi_ver = 1,
    .query_device = query_device,
    .query_port = query_port,
    .query_gid = query_gid,
    .query_pkey = query_pkey,
    .get_port_immutable = get_port_immutable,
    .modify_port = modify_port,
    .process_mad = process_mad,
    .alloc_ucontext = alloc_ucontext,
    .dealloc_ucontext = end_ucontext,
    .disassociate_ucontext = end_ucontext,
    INIT_RDMA_OBJ_SIZE(ib_ucontext, vib_context, base),
};

static void set_host(u8 index, enum vib_host host) {
  for (u8 number = 1; number <= ports[index][0].port_count; ++number) {
    struct vib_record call = {.kind = VIB_SET_HOST, .value = host, .device = index, .port = number};
    vib_call(&call);
  }
}

// The device "vibN" of a node that the bridge has described, or a negative errno.
static int index_in(const char* text) {
  unsigned int index;
  return sscanf(text, "vib%u", &index) == 1 && index < VIB_DEVICES && ports[index][0].port_count ? (int)index : -ENODEV;
}

static int add_device(const char* text, const struct kernel_param* unused) {
  const int index = index_in(text);
  if (index < 0) return index;
  if (devices[index]) return -EEXIST;
  struct vib_device* device = ib_alloc_device(vib_device, base);
  if (!device) return -ENOMEM;
  const struct vib_port* first = &ports[index][0];
  device->index = index;
  device->grh_required = strstr(text, " grh-required");
  INIT_LIST_HEAD(&device->queue_pairs);
  struct ib_device* base = &device->base;
  base->node_type = RDMA_NODE_IB_CA;
  base->node_guid = cpu_to_be64(first->node_guid);
  memcpy(base->node_desc, first->description, sizeof(base->node_desc));
  base->phys_port_cnt = first->port_count;
  base->num_comp_vectors = 1;
  base->uverbs_cmd_mask |= BIT_ULL(IB_USER_VERBS_CMD_POST_SEND) | BIT_ULL(IB_USER_VERBS_CMD_POST_RECV) |
                           BIT_ULL(IB_USER_VERBS_CMD_POLL_CQ) | BIT_ULL(IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);
  ib_set_device_ops(base, &device_ops);
  ib_set_device_ops(base, &vib_memory_ops);
  ib_set_device_ops(base, &vib_queue_ops);

  char name[8];
  snprintf(name, sizeof(name), "vib%d", index);
  // With no DMA device, the addresses in the kernel's work requests are plain pointers.
  const int failure = ib_register_device(base, name, NULL);
  if (failure) {
    ib_dealloc_device(base);
    return failure;
  }
  scoped_guard(spinlock_irqsave, &vib_lock) { devices[index] = device; }
  set_host(index, device->grh_required ? VIB_HOST_WITHOUT_QP0 : VIB_HOST_WITH_QP0);
  return 0;
}

static int remove_device(const char* text, const struct kernel_param* unused) {
  const int index = index_in(text);
  struct vib_device* device = index < 0 ? NULL : devices[index];
  if (!device) return -ENODEV;
  set_host(index, VIB_NO_HOST);
  scoped_guard(spinlock_irqsave, &vib_lock) { devices[index] = NULL; }
  ib_unregister_device(&device->base);
  ib_dealloc_device(&device->base);
  return 0;
}

module_param_call(add, add_device, NULL, NULL, 0200);
module_param_call(remove, remove_device, NULL, NULL, 0200);

// It is never unloaded: the guest is switched off.
static int __init start(void) { return vib_bridge_start(); }
module_init(start);

MODULE_DESCRIPTION("InfiniBand ports on a simulated fabric, for madbind's tests");
MODULE_LICENSE("Dual MIT/GPL");

// Address handles, completion queues and datagram queue pairs. A send is complete once the bridge has it queued.
#include <linux/kfifo.h>
#include <rdma/ib_mad.h>

#include "vib.h"

enum { MOST_GROUPS = 64, FIRST_QP_NUMBER = 0x100, OWN_QKEY = 0x80000000 };

struct vib_route {
  struct ib_ah base;
  struct rdma_ah_attr to;
};

struct vib_completions {
  struct ib_cq base;
  DECLARE_KFIFO_PTR(entries, struct ib_wc);
  enum ib_cq_notify_flags notify;
};

struct vib_buffer {
  u64 id;
  struct ib_sge part;
};

struct vib_queue_pair {
  struct ib_qp base;
  struct list_head link;
  enum ib_qp_state state;
  bool signals_all;
  u8 port;
  u16 pkey_index;
  u32 qkey;
  DECLARE_KFIFO_PTR(buffers, struct vib_buffer);
  union ib_gid groups[MOST_GROUPS];  // Zero where unused.
};

#define OWN(type, pointer) container_of(pointer, struct type, base)

static int create_ah(struct ib_ah* base, struct rdma_ah_init_attr* wanted, struct ib_udata* udata) {
  OWN(vib_route, base)->to = *wanted->ah_attr;
  OWN(vib_route, base)->to.grh.sgid_attr = NULL;  // A counted reference, which the core keeps.
  return 0;
}

static int query_ah(struct ib_ah* base, struct rdma_ah_attr* out) {
  *out = OWN(vib_route, base)->to;
  return 0;
}

static int destroy_ah(struct ib_ah* base, u32 flags) { return 0; }

static int create_cq(struct ib_cq* base, const struct ib_cq_init_attr* wanted, struct uverbs_attr_bundle* attrs) {
  base->cqe = wanted->cqe;
  // A send completes inside the call that posts it, sooner than a user of hardware has to reckon with.
  return kfifo_alloc(&OWN(vib_completions, base)->entries, 2 * wanted->cqe + 2, GFP_KERNEL);
}

static int destroy_cq(struct ib_cq* base, struct ib_udata* udata) {
  kfifo_free(&OWN(vib_completions, base)->entries);
  return 0;
}

static int poll_cq(struct ib_cq* base, int most, struct ib_wc* out) {
  guard(spinlock_irqsave)(&vib_lock);
  return kfifo_out(&OWN(vib_completions, base)->entries, out, most);
}

static int req_notify_cq(struct ib_cq* base, enum ib_cq_notify_flags flags) {
  struct vib_completions* queue = OWN(vib_completions, base);
  guard(spinlock_irqsave)(&vib_lock);
  queue->notify |= flags & IB_CQ_SOLICITED_MASK;
  return (flags & IB_CQ_REPORT_MISSED_EVENTS) && !kfifo_is_empty(&queue->entries);
}

static void complete_work(struct ib_cq* base, const struct ib_wc* entry) {
  struct vib_completions* queue = OWN(vib_completions, base);
  WARN_ONCE(!kfifo_in(&queue->entries, entry, 1), "vib: a completion queue has overrun");
  if (!(queue->notify & (entry->status == IB_WC_SUCCESS ? IB_CQ_NEXT_COMP : IB_CQ_SOLICITED_MASK))) return;
  queue->notify = 0;
  if (base->comp_handler) base->comp_handler(base, base->cq_context);
}

static void forget_work(struct ib_cq* base, const struct ib_qp* of) {
  struct vib_completions* queue = OWN(vib_completions, base);
  struct ib_wc entry;
  for (unsigned int left = kfifo_len(&queue->entries); left > 0 && kfifo_get(&queue->entries, &entry); --left) {
    if (entry.qp != of) kfifo_put(&queue->entries, entry);
  }
}

static void reset(struct vib_queue_pair* pair) {
  kfifo_reset(&pair->buffers);
  forget_work(pair->base.send_cq, &pair->base);
  forget_work(pair->base.recv_cq, &pair->base);
}

static int create_qp(struct ib_qp* base, struct ib_qp_init_attr* wanted, struct ib_udata* udata) {
  struct vib_queue_pair* pair = OWN(vib_queue_pair, base);
  struct vib_device* device = vib_of(base->device);
  const enum ib_qp_type type = wanted->qp_type;
  if ((type != IB_QPT_SMI && type != IB_QPT_GSI && type != IB_QPT_UD) || wanted->srq) return -EOPNOTSUPP;
  const int failure = kfifo_alloc(&pair->buffers, wanted->cap.max_recv_wr + 2, GFP_KERNEL);
  if (failure) return failure;
  pair->signals_all = wanted->sq_sig_type == IB_SIGNAL_ALL_WR;
  pair->port = wanted->port_num;
  guard(spinlock_irqsave)(&vib_lock);
  base->qp_num = type == IB_QPT_UD ? FIRST_QP_NUMBER + device->last_qp_number++ : type == IB_QPT_GSI;
  list_add_tail(&pair->link, &device->queue_pairs);
  return 0;
}

static int modify_qp(struct ib_qp* base, struct ib_qp_attr* wanted, int mask, struct ib_udata* udata) {
  struct vib_queue_pair* pair = OWN(vib_queue_pair, base);
  guard(spinlock_irqsave)(&vib_lock);
  const enum ib_qp_state next = mask & IB_QP_STATE ? wanted->qp_state : pair->state;
  if (!ib_modify_qp_is_ok(pair->state, next, base->qp_type, mask)) return -EINVAL;
  if (mask & IB_QP_PORT) pair->port = wanted->port_num;
  if (mask & IB_QP_PKEY_INDEX) pair->pkey_index = wanted->pkey_index;
  if (mask & IB_QP_QKEY) pair->qkey = wanted->qkey;
  if (next == IB_QPS_RESET) reset(pair);
  pair->state = next;
  return 0;
}

static int destroy_qp(struct ib_qp* base, struct ib_udata* udata) {
  struct vib_queue_pair* pair = OWN(vib_queue_pair, base);
  scoped_guard(spinlock_irqsave, &vib_lock) {
    list_del(&pair->link);
    reset(pair);
  }
  kfifo_free(&pair->buffers);
  return 0;
}

static union ib_gid* find_group(struct vib_queue_pair* pair, const union ib_gid* group) {
  for (int index = 0; index < MOST_GROUPS; ++index) {
    if (!memcmp(&pair->groups[index], group, sizeof(*group))) return &pair->groups[index];
  }
  return NULL;
}

static int replace_group(struct ib_qp* base, const union ib_gid* was, const union ib_gid* now) {
  guard(spinlock_irqsave)(&vib_lock);
  union ib_gid* place = find_group(OWN(vib_queue_pair, base), was);
  if (place) *place = *now;
  return place ? 0 : -EINVAL;
}

static int attach_mcast(struct ib_qp* base, union ib_gid* group, u16 lid) { return replace_group(base, &zgid, group); }
static int detach_mcast(struct ib_qp* base, union ib_gid* group, u16 lid) { return replace_group(base, group, &zgid); }

static bool gather(const struct ib_qp* base, const struct ib_send_wr* request, u8* mad) {
  u32 size = 0;
  for (int index = 0; index < request->num_sge; ++index) {
    const struct ib_sge* part = &request->sg_list[index];
    const void* from = vib_address_of(base, part);
    if (!from || part->length > VIB_MAD_SIZE - size) return false;
    memcpy(mad + size, from, part->length);
    size += part->length;
  }
  return true;
}

static int send_one(struct vib_queue_pair* pair, const struct ib_send_wr* request) {
  if (pair->state != IB_QPS_RTS || request->opcode != IB_WR_SEND) return -EINVAL;
  const struct ib_ud_wr* datagram = ud_wr(request);
  const struct rdma_ah_attr* to = &OWN(vib_route, datagram->ah)->to;
  struct vib_record packet = {
      .device = vib_of(pair->base.device)->index,
      .port = pair->port,
      .own_qp = pair->base.qp_num,
      .peer_qp = datagram->remote_qpn,
      .qkey = datagram->remote_qkey & OWN_QKEY ? pair->qkey : datagram->remote_qkey,
      .pkey_index = pair->base.qp_type == IB_QPT_GSI ? datagram->pkey_index : pair->pkey_index,
      .peer_lid = rdma_ah_get_dlid(to),
      .service_level = to->sl,
      .path_bits = rdma_ah_get_path_bits(to),
      .has_grh = (to->ah_flags & IB_AH_GRH) != 0,
      .peer_prefix = be64_to_cpu(to->grh.dgid.global.subnet_prefix),
      .peer_guid = be64_to_cpu(to->grh.dgid.global.interface_id),
      .flow_label = to->grh.flow_label,
      .traffic_class = to->grh.traffic_class,
      .hop_limit = to->grh.hop_limit,
      .gid_index = to->grh.sgid_index,
  };
  if (!gather(&pair->base, request, packet.mad)) return -EINVAL;
  vib_transmit(&packet);
  const struct ib_wc done = {.wr_id = request->wr_id, .opcode = IB_WC_SEND, .qp = &pair->base};
  if (pair->signals_all || (request->send_flags & IB_SEND_SIGNALED)) complete_work(pair->base.send_cq, &done);
  return 0;
}

static int post_send(struct ib_qp* base, const struct ib_send_wr* request, const struct ib_send_wr** refused) {
  guard(spinlock_irqsave)(&vib_lock);
  for (; request; request = request->next) {
    *refused = request;
    const int failure = send_one(OWN(vib_queue_pair, base), request);
    if (failure) return failure;
  }
  return 0;
}

static int post_recv(struct ib_qp* base, const struct ib_recv_wr* request, const struct ib_recv_wr** refused) {
  struct vib_queue_pair* pair = OWN(vib_queue_pair, base);
  guard(spinlock_irqsave)(&vib_lock);
  for (; request; request = request->next) {
    *refused = request;
    if (pair->state == IB_QPS_RESET || request->num_sge != 1) return -EINVAL;
    const struct vib_buffer buffer = {request->wr_id, request->sg_list[0]};
    if (!kfifo_put(&pair->buffers, buffer)) return -ENOMEM;
  }
  return 0;
}

static union ib_gid make_gid(u64 prefix, u64 guid) {
  return (union ib_gid){.global = {cpu_to_be64(prefix), cpu_to_be64(guid)}};
}

// The fabric has checked the packet against the port's P_Key table. What is left is the queue pair's own keys.
static bool is_for(struct vib_queue_pair* pair, const struct vib_record* packet) {
  const union ib_gid group = make_gid(packet->own_prefix, packet->own_guid);
  if (pair->port != packet->port || (pair->state != IB_QPS_RTR && pair->state != IB_QPS_RTS)) return false;
  if (packet->own_qp == IB_MULTICAST_QPN ? !find_group(pair, &group) : packet->own_qp != pair->base.qp_num)
    return false;
  if (pair->base.qp_type == IB_QPT_SMI) return true;
  const struct vib_device* device = vib_of(pair->base.device);
  const u16 difference =
      vib_pkey(device, pair->port, pair->pkey_index) ^ vib_pkey(device, pair->port, packet->pkey_index);
  return packet->qkey == pair->qkey && (pair->base.qp_type == IB_QPT_GSI || (difference & 0x7fff) == 0);
}

static void deliver(struct vib_queue_pair* pair, const struct vib_record* packet) {
  struct vib_buffer buffer;
  if (!kfifo_get(&pair->buffers, &buffer)) return;
  struct ib_wc done = {
      .wr_id = buffer.id,
      .opcode = IB_WC_RECV,
      .byte_len = sizeof(struct ib_grh) + VIB_MAD_SIZE,
      .qp = &pair->base,
      .src_qp = packet->peer_qp,
      .slid = packet->peer_lid,
      .wc_flags = packet->has_grh ? IB_WC_GRH : 0,
      .pkey_index = packet->pkey_index,
      .sl = packet->service_level,
      .dlid_path_bits = packet->path_bits,
      .port_num = packet->port,
  };
  struct ib_grh* header = vib_address_of(&pair->base, &buffer.part);
  if (!header || buffer.part.length < done.byte_len) {
    done.status = header ? IB_WC_LOC_LEN_ERR : IB_WC_LOC_PROT_ERR;
    return complete_work(pair->base.recv_cq, &done);
  }
  if (packet->has_grh) {
    *header = (struct ib_grh){
        .version_tclass_flow = cpu_to_be32(6U << 28 | packet->traffic_class << 20 | packet->flow_label),
        .next_hdr = 0x1b,
        .hop_limit = packet->hop_limit,
        .sgid = make_gid(packet->peer_prefix, packet->peer_guid),
        .dgid = make_gid(packet->own_prefix, packet->own_guid),
    };
  }
  memcpy(header + 1, packet->mad, VIB_MAD_SIZE);
  complete_work(pair->base.recv_cq, &done);
}

void vib_receive(const struct vib_record* packet) {
  guard(spinlock_irqsave)(&vib_lock);
  struct vib_device* device = vib_device_at(packet->device);
  struct vib_queue_pair* pair;
  if (!device) return;
  list_for_each_entry(pair, &device->queue_pairs, link) {
    if (is_for(pair, packet)) deliver(pair, packet);
  }
}

const struct ib_device_ops vib_queue_ops = {
    .create_ah = create_ah,
    .create_user_ah = create_ah,
    .query_ah = query_ah,
    .destroy_ah = destroy_ah,
    .create_cq = create_cq,
    .destroy_cq = destroy_cq,
    .poll_cq = poll_cq,
    .req_notify_cq = req_notify_cq,
    .create_qp = create_qp,
    .modify_qp = modify_qp,
    .destroy_qp = destroy_qp,
    .attach_mcast = attach_mcast,
    .detach_mcast = detach_mcast,
    .post_send = post_send,
    .post_recv = post_recv,
    INIT_RDMA_OBJ_SIZE(ib_ah, vib_route, base),
    INIT_RDMA_OBJ_SIZE(ib_cq, vib_completions, base),
    INIT_RDMA_OBJ_SIZE(ib_qp, vib_queue_pair, base),
};

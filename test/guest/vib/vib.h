// vib, a virtual InfiniBand adapter: a driver for the guest's kernel whose ports are those of a simulated fabric.
// It has what ib_mad and UD verbs need, and carries nothing but MADs.
#pragma once

#include <rdma/ib_verbs.h>

#include "wire.h"

struct vib_device {
  struct ib_device base;
  u8 index;
  bool grh_required;
  u32 last_qp_number;
  struct list_head queue_pairs;
};

static inline struct vib_device* vib_of(struct ib_device* base) { return container_of(base, struct vib_device, base); }

// One lock for all: the guest has one CPU.
extern spinlock_t vib_lock;

// bridge.c
int vib_bridge_start(void);
// Under the lock. A packet for which there is no room is lost, as it may be on any link.
void vib_transmit(const struct vib_record* packet);
// Sleeps until the bridge has replaced the call with its answer.
int vib_call(struct vib_record* call);

// device.c
void vib_describe_port(const struct vib_port* now);
// Both under the lock.
struct vib_device* vib_device_at(u8 index);
u16 vib_pkey(const struct vib_device* device, u32 port, u16 index);

// memory.c
extern const struct ib_device_ops vib_memory_ops;
// Under the lock. Null if the key does not cover it.
void* vib_address_of(const struct ib_qp* user, const struct ib_sge* part);

// queues.c
extern const struct ib_device_ops vib_queue_ops;
void vib_receive(const struct vib_record* packet);

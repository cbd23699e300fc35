// /dev/vib, through which the bridge carries packets and answers calls.
#include <linux/kfifo.h>
#include <linux/miscdevice.h>
#include <linux/poll.h>
#include <linux/vmalloc.h>

#include "vib.h"

enum { MOST_WAITING = 16384 };

DEFINE_SPINLOCK(vib_lock);
static DECLARE_KFIFO_PTR(outgoing, struct vib_record);
static DECLARE_WAIT_QUEUE_HEAD(readers);

static DEFINE_MUTEX(one_call);
static DECLARE_COMPLETION(answered);
static struct vib_record answer;
static bool bridge_runs;

static void enqueue(const struct vib_record* record) {
  kfifo_in(&outgoing, record, 1);
  wake_up_interruptible(&readers);
}

void vib_transmit(const struct vib_record* packet) {
  if (kfifo_avail(&outgoing) > 1) enqueue(packet);  // The last place is kept for a call.
}

int vib_call(struct vib_record* call) {
  guard(mutex)(&one_call);
  if (!bridge_runs) return -EIO;
  scoped_guard(spinlock_irqsave, &vib_lock) { enqueue(call); }
  wait_for_completion(&answered);
  *call = answer;
  return bridge_runs ? 0 : -EIO;
}

static int bridge_open(struct inode* inode, struct file* file) {
  if (xchg(&bridge_runs, true)) return -EBUSY;
  reinit_completion(&answered);
  return 0;
}

static int bridge_release(struct inode* inode, struct file* file) {
  bridge_runs = false;
  complete(&answered);
  return 0;
}

static ssize_t bridge_read(struct file* file, char __user* into, size_t size, loff_t* unused) {
  unsigned int copied;
  return kfifo_to_user(&outgoing, into, size, &copied) ?: (ssize_t)copied;
}

static ssize_t bridge_write(struct file* file, const char __user* from, size_t size, loff_t* unused) {
  struct vib_record record;
  if (size != sizeof(record) || copy_from_user(&record, from, size)) return -EINVAL;
  if (record.kind == VIB_PACKET) {
    vib_receive(&record);
  } else {
    answer = record;
    complete(&answered);
  }
  return size;
}

static long bridge_ioctl(struct file* file, unsigned int command, unsigned long argument) {
  struct vib_port port;
  if (command != VIB_DESCRIBE_PORT || copy_from_user(&port, (void __user*)argument, sizeof(port))) return -EINVAL;
  if (port.device >= VIB_DEVICES || port.port_count > VIB_PORTS || port.number - 1U >= port.port_count) return -ERANGE;
  vib_describe_port(&port);
  return 0;
}

static __poll_t bridge_poll(struct file* file, poll_table* waiting) {
  poll_wait(file, &readers, waiting);
  return kfifo_is_empty(&outgoing) ? 0 : EPOLLIN;
}

static const struct file_operations bridge_ops = {
    .owner = THIS_MODULE,
    .open = bridge_open,
    .release = bridge_release,
    .read = bridge_read,
    .write = bridge_write,
    .unlocked_ioctl = bridge_ioctl,
    .poll = bridge_poll,
};

static struct miscdevice bridge_file = {.minor = MISC_DYNAMIC_MINOR, .name = "vib", .fops = &bridge_ops};

int vib_bridge_start(void) {
  const size_t size = MOST_WAITING * sizeof(struct vib_record);
  void* memory = vmalloc(size);
  if (!memory) return -ENOMEM;
  return kfifo_init(&outgoing, memory, size) ?: misc_register(&bridge_file);
}

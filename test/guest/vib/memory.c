// Protection domains and registered memory.
#include <linux/vmalloc.h>
#include <linux/xarray.h>

#include "vib.h"

struct vib_domain {
  struct ib_pd base;
};

struct vib_region {
  struct ib_mr base;
  u64 start, length;
  struct page** pages;  // Null in the kernel's own region, which covers all of its memory.
  long page_count;
  void* mapping;
};

static DEFINE_XARRAY_FLAGS(regions, XA_FLAGS_ALLOC1 | XA_FLAGS_LOCK_IRQ);

void* vib_address_of(const struct ib_qp* user, const struct ib_sge* part) {
  if (!user->uobject) return ib_virt_dma_to_ptr(part->addr);
  const struct vib_region* region = xa_load(&regions, part->lkey);
  if (!region || !region->mapping || region->base.pd != user->pd) return NULL;
  const u64 offset = part->addr - region->start;
  if (offset > region->length || part->length > region->length - offset) return NULL;
  return region->mapping + offset_in_page(region->start) + offset;
}

static int accept_domain(struct ib_pd* domain, struct ib_udata* udata) { return 0; }

static int free_region(struct ib_mr* base, struct ib_udata* udata) {
  struct vib_region* region = container_of(base, struct vib_region, base);
  scoped_guard(spinlock_irqsave, &vib_lock) { xa_erase(&regions, base->lkey); }
  vunmap(region->mapping);
  if (region->page_count > 0) unpin_user_pages_dirty_lock(region->pages, region->page_count, true);
  kvfree(region->pages);
  kfree(region);
  return 0;
}

static struct ib_mr* get_dma_mr(struct ib_pd* domain, int access) {
  struct vib_region* region = kzalloc(sizeof(*region), GFP_KERNEL);
  return region ? &region->base : ERR_PTR(-ENOMEM);
}

static struct ib_mr* reg_user_mr(struct ib_pd* domain, u64 start, u64 length, u64 as_address, int access,
                                 struct ib_dmah* handle, struct ib_udata* udata) {
  if (length == 0 || length > U32_MAX || as_address != start) return ERR_PTR(-EINVAL);
  struct vib_region* region = kzalloc(sizeof(*region), GFP_KERNEL);
  if (!region) return ERR_PTR(-ENOMEM);
  const long wanted = DIV_ROUND_UP(offset_in_page(start) + length, PAGE_SIZE);
  region->start = start;
  region->length = length;
  region->pages = kvcalloc(wanted, sizeof(struct page*), GFP_KERNEL);
  if (region->pages) {
    region->page_count = pin_user_pages_fast(start & PAGE_MASK, wanted, FOLL_WRITE | FOLL_LONGTERM, region->pages);
  }
  if (region->page_count == wanted) region->mapping = vmap(region->pages, wanted, VM_MAP, PAGE_KERNEL);
  if (region->mapping && !xa_alloc_irq(&regions, &region->base.lkey, region, xa_limit_31b, GFP_KERNEL)) {
    return &region->base;
  }
  free_region(&region->base, udata);
  return ERR_PTR(-ENOMEM);
}

const struct ib_device_ops vib_memory_ops = {
    .alloc_pd = accept_domain,
    .dealloc_pd = accept_domain,
    .get_dma_mr = get_dma_mr,
    .reg_user_mr = reg_user_mr,
    .dereg_mr = free_region,
    INIT_RDMA_OBJ_SIZE(ib_pd, vib_domain, base),
};

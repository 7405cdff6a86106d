// SPDX-License-Identifier: GPL-2.0
/* ib_core's inlines and macros. */

#include <linux/dim.h>
#include <net/netlink.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_pma.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_netlink.h>
#include <rdma/uverbs_ioctl.h>

enum { SHIM_PORT_ROCE_V2 = RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP };

/* ib_core exports these, but declares them in a header that it does not install. */
void rdma_restrack_new(struct rdma_restrack_entry *res, enum rdma_restrack_type type);
void rdma_restrack_parent_name(struct rdma_restrack_entry *dst,
			       const struct rdma_restrack_entry *parent);
void rdma_restrack_add(struct rdma_restrack_entry *res);

struct device *shim_ib_device_dev(struct ib_device *device) { return &device->dev; }

struct ib_device *shim_rdma_device_to_ibdev(struct device *dev)
{
	return rdma_device_to_ibdev(dev);
}

bool shim_ib_device_try_get(struct ib_device *device)
{
	return ib_device_try_get(device);
}

void shim_sysfs_attr_init(struct attribute *attr) { sysfs_attr_init(attr); }

enum ib_mtu shim_iboe_get_mtu(int mtu)
{
	return iboe_get_mtu(mtu);
}

struct uverbs_attr_bundle_hdr *shim_udata_to_bundle_hdr(struct ib_udata *udata)
{
	return &rdma_udata_to_uverbs_attr_bundle(udata)->hdr;
}

struct ib_udata *shim_bundle_udata(struct uverbs_attr_bundle *attrs)
{
	return &attrs->driver_udata;
}

int shim_new_dm_handle(struct uverbs_attr_bundle *attrs)
{
	return uverbs_attr_get_uobject(attrs, UVERBS_ATTR_ALLOC_DM_HANDLE)->id;
}

bool shim_current_is_exiting(void) { return current->flags & PF_EXITING; }

struct nlattr *shim_nla_nest_start(struct sk_buff *msg, int type)
{
	return nla_nest_start(msg, type);
}

int shim_nla_nest_end(struct sk_buff *msg, struct nlattr *start)
{
	return nla_nest_end(msg, start);
}

void shim_nla_nest_cancel(struct sk_buff *msg, struct nlattr *start)
{
	nla_nest_cancel(msg, start);
}

enum rdma_ah_attr_type shim_rdma_ah_find_type(struct ib_device *device, u32 port)
{
	return rdma_ah_find_type(device, port);
}

int shim_ib_post_send(struct ib_qp *qp, const struct ib_send_wr *wr)
{
	return ib_post_send(qp, wr, NULL);
}

int shim_ib_post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr)
{
	return ib_post_recv(qp, wr, NULL);
}

/* These map a buffer for the device to write. */
u64 shim_ib_dma_map_single(struct ib_device *device, void *buffer, size_t size)
{
	return ib_dma_map_single(device, buffer, size, DMA_FROM_DEVICE);
}

int shim_ib_dma_mapping_error(struct ib_device *device, u64 address)
{
	return ib_dma_mapping_error(device, address);
}

void shim_ib_dma_sync_single_for_cpu(struct ib_device *device, u64 address, size_t size)
{
	ib_dma_sync_single_for_cpu(device, address, size, DMA_FROM_DEVICE);
}

void shim_ib_dma_unmap_single(struct ib_device *device, u64 address, size_t size)
{
	ib_dma_unmap_single(device, address, size, DMA_FROM_DEVICE);
}

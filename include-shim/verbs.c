// SPDX-License-Identifier: GPL-2.0
/* ib_core's inlines. */

#include "shim.h"

/* Makes entry @index of a zeroed group. It is read-only if @store is NULL. */
void shim_add_attribute(struct shim_attributes *all, size_t index, const char *name,
			ssize_t (*show)(struct device *, struct device_attribute *, char *),
			ssize_t (*store)(struct device *, struct device_attribute *,
					 const char *, size_t))
{
	struct device_attribute *entry = &all->entries[index];

	sysfs_attr_init(&entry->attr);
	entry->attr.name = name;
	entry->attr.mode = store ? 0644 : 0444;
	entry->show = show;
	entry->store = store;
	all->list[index] = &entry->attr;
	all->group.attrs = all->list;
}

struct ib_device *shim_device_to_ibdev(struct device *dev)
{
	return rdma_device_to_ibdev(dev);
}

void shim_get_ib_device(struct ib_device *device)
{
	get_device(&device->dev);
}

void shim_put_ib_device(struct ib_device *device)
{
	put_device(&device->dev);
}

bool shim_ib_device_try_get(struct ib_device *device)
{
	return ib_device_try_get(device);
}

/* NULL only for a verb that names no object, and only if the device is going. */
struct ib_ucontext *shim_udata_context(struct ib_udata *udata)
{
	struct uverbs_attr_bundle *attrs = rdma_udata_to_uverbs_attr_bundle(udata);
	struct ib_ucontext *context;

	context = attrs->context ?: ib_uverbs_get_ucontext_file(attrs->ufile);
	return IS_ERR(context) ? NULL : context;
}

/* Whether ib_core is destroying an object that a living process has not asked it to. */
bool shim_udata_is_forced(struct ib_udata *udata)
{
	struct uverbs_attr_bundle *attrs = rdma_udata_to_uverbs_attr_bundle(udata);

	return !attrs->method_elm && !attrs->ucore.inbuf && !(current->flags & PF_EXITING);
}

struct ib_udata *shim_bundle_udata(struct uverbs_attr_bundle *attrs)
{
	return attrs ? &attrs->driver_udata : NULL;
}

/*
 * The index and VLAN of the interface that sends from @gid for a link on
 * @link: the GID's own if that is stacked on @link, and otherwise @link.
 */
int shim_gid_interface(const struct ib_gid_attr *gid, struct net_device *link,
		       u16 *vlan)
{
	struct net_device *dev;

	guard(rcu)();
	dev = rdma_read_gid_attr_ndev_rcu(gid);
	if (IS_ERR(dev))
		return PTR_ERR(dev);
	if (!netdev_has_upper_dev_all_rcu(link, dev))
		dev = link;
	if (!net_eq(dev_net_rcu(dev), dev_net_rcu(link)))
		return -EADDRNOTAVAIL;
	*vlan = rdma_vlan_dev_vlan_id(dev);
	return dev->ifindex;
}

/* Adds named numbers to what `rdma resource show -dd` prints. */
int shim_put_driver_table(struct sk_buff *msg, const char *const *names,
			  const u64 *values, size_t count)
{
	struct nlattr *table = nla_nest_start(msg, RDMA_NLDEV_ATTR_DRIVER);

	if (!table)
		return -EMSGSIZE;
	for (size_t i = 0; i < count; i++) {
		if (rdma_nl_put_driver_u64(msg, names[i], values[i])) {
			nla_nest_cancel(msg, table);
			return -EMSGSIZE;
		}
	}
	nla_nest_end(msg, table);
	return 0;
}

int shim_ib_post_send(struct ib_qp *qp, const struct ib_send_wr *wr)
{
	return ib_post_send(qp, wr, NULL);
}

int shim_ib_post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr)
{
	return ib_post_recv(qp, wr, NULL);
}

/* Maps a buffer for the device to write. Returns false if it cannot. */
bool shim_ib_dma_map(struct ib_device *device, void *buffer, size_t size, u64 *address)
{
	*address = ib_dma_map_single(device, buffer, size, DMA_FROM_DEVICE);
	return !ib_dma_mapping_error(device, *address);
}

void shim_ib_dma_sync(struct ib_device *device, u64 address, size_t size)
{
	ib_dma_sync_single_for_cpu(device, address, size, DMA_FROM_DEVICE);
}

void shim_ib_dma_unmap(struct ib_device *device, u64 address, size_t size)
{
	ib_dma_unmap_single(device, address, size, DMA_FROM_DEVICE);
}

/* Fills in an address vector that leads from a port back to itself. */
int shim_loopback_path(struct ib_device *device, u32 port, u8 gid_index,
		       struct rdma_ah_attr *path)
{
	const struct ib_gid_attr *gid = rdma_get_gid_attr(device, port, gid_index);
	struct ib_port_attr attr;
	union ib_gid dgid;
	int err;

	if (IS_ERR(gid))
		return PTR_ERR(gid);
	dgid = gid->gid;
	path->type = rdma_ah_find_type(device, port);
	rdma_ah_set_port_num(path, port);
	rdma_ah_set_grh(path, &dgid, 0, gid_index, 1, 0);
	if (path->type == RDMA_AH_ATTR_TYPE_ROCE) {
		err = rdma_read_gid_l2_fields(gid, NULL, path->roce.dmac);
	} else {
		err = ib_query_port(device, port, &attr);
		rdma_ah_set_dlid(path, attr.lid);
	}
	rdma_put_gid_attr(gid);
	return err;
}

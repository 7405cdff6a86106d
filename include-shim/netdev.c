// SPDX-License-Identifier: GPL-2.0
/* Network devices and namespaces. */

#include <linux/if_arp.h>
#include <net/addrconf.h>
#include <net/netdev_lock.h>

#include "shim.h"

void shim_dev_hold(struct net_device *dev)
{
	dev_hold(dev);
}

void shim_dev_put(struct net_device *dev)
{
	dev_put(dev);
}

struct net_device *shim_vlan_real_dev_or_self(struct net_device *dev)
{
	return rdma_vlan_dev_real_dev(dev) ?: dev;
}

void shim_netdev_info(struct net_device *dev, struct shim_netdev_info *info)
{
	strscpy(info->name, dev->name);
	info->ifindex = READ_ONCE(dev->ifindex);
	info->mtu = READ_ONCE(dev->mtu);
	info->ib_mtu = iboe_get_mtu(info->mtu);
	info->active = ib_get_curr_port_state(dev) == IB_PORT_ACTIVE;
	info->ethernet = dev->addr_len == ETH_ALEN;
	info->eui64 = 0;
	if (info->ethernet && !is_zero_ether_addr(dev->dev_addr))
		addrconf_addr_eui48((u8 *)&info->eui64, dev->dev_addr);
}

/* Whether the device can say how fast it is. A stacked one asks the one beneath. */
bool shim_netdev_has_speed(struct net_device *dev)
{
	struct ethtool_link_ksettings settings;
	bool answered;

	if (!dev->ethtool_ops->get_link_ksettings)
		return false;
	rtnl_lock();
	answered = dev->reg_state == NETREG_REGISTERED &&
		   !__ethtool_get_link_ksettings(dev, &settings);
	rtnl_unlock();
	return answered;
}

/* A reference to the device's namespace, or NULL if that is dying. */
struct net *shim_get_dev_net(struct net_device *dev)
{
	guard(rcu)();
	return maybe_get_net(dev_net_rcu(dev));
}

void shim_put_net(struct net *net)
{
	put_net(net);
}

/* If this is true, NETDEV_UNREGISTER is still to come for @dev in @net. */
bool shim_netdev_is_in(struct net_device *dev, struct net *net)
{
	bool present;

	rtnl_lock();
	present = dev->reg_state == NETREG_REGISTERED && net_eq(dev_net(dev), net);
	rtnl_unlock();
	return present;
}

struct lower_search {
	struct xarray *by_ifindex;
	struct net *net;
	void *found;
};

static int try_lower_dev(struct net_device *dev, struct netdev_nested_priv *priv)
{
	struct lower_search *search = priv->data;

	if (net_eq(dev_net_rcu(dev), search->net))
		search->found = xa_load(search->by_ifindex, dev->ifindex);
	return !!search->found;
}

/*
 * The entry for the interface that @skb came in by, or else for one that it is
 * stacked on. Looped packets count as coming in where their address is.
 */
void *shim_find_lower_dev(struct sk_buff *skb, struct xarray *by_ifindex)
{
	int ifindex = ip_hdr(skb)->version == 6 ? inet6_iif(skb) : inet_iif(skb);
	struct lower_search search = {
		.by_ifindex = by_ifindex,
		.net = dev_net_rcu(skb->dev),
		.found = xa_load(by_ifindex, ifindex),
	};
	struct netdev_nested_priv priv = { .data = &search };
	struct net_device *dev;

	if (!search.found) {
		dev = dev_get_by_index_rcu(search.net, ifindex);
		if (dev)
			netdev_walk_all_lower_dev_rcu(dev, try_lower_dev, &priv);
	}
	return search.found;
}

bool shim_netdev_is_registered(struct net_device *dev)
{
	return dev->reg_state == NETREG_REGISTERED;
}

/* Needs the RTNL. */
int shim_get_ts_info(struct net_device *dev, struct kernel_ethtool_ts_info *info)
{
	int err;

	netdev_lock_ops(dev);
	err = ethtool_get_ts_info_by_layer(dev, info);
	netdev_unlock_ops(dev);
	return err;
}

/* The clock behind @file if that is the PTP device called @name, or NULL. */
struct posix_clock *shim_file_posix_clock(struct file *file, const char *name)
{
	struct inode *inode = file_inode(file);
	struct cdev *cdev = S_ISCHR(inode->i_mode) ? inode->i_cdev : NULL;
	const struct class *class;

	if (!cdev || !cdev->kobj.parent || strcmp(kobject_name(cdev->kobj.parent), name))
		return NULL;
	class = kobj_to_dev(cdev->kobj.parent)->class;
	if (!class || strcmp(class->name, "ptp"))
		return NULL;
	return container_of(cdev, struct posix_clock, cdev);
}

int shim_posix_clock_read(struct posix_clock *clock, s64 *ns)
{
	struct timespec64 time = {};
	int err;

	guard(rwsem_read)(&clock->rwsem);
	err = clock->zombie ? -ENODEV : clock->ops.clock_gettime(clock, &time);
	*ns = timespec64_to_ns(&time);
	return err;
}

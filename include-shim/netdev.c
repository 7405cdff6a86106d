// SPDX-License-Identifier: GPL-2.0
/* Network devices and namespaces. */

#include <linux/if_arp.h>
#include <net/addrconf.h>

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

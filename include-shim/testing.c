// SPDX-License-Identifier: GPL-2.0

#include <linux/etherdevice.h>

#include "shim.h"

struct port {
	const void *owner;
	size_t number;
};

/* An Ethernet device with a random address, no queue and no offloads. */
struct net_device *shim_alloc_port(const char *name, const struct net_device_ops *ops,
				   const struct ethtool_ops *ethtool_ops,
				   const void *owner, size_t number)
{
	struct net_device *dev;

	dev = alloc_netdev(sizeof(struct port), name, NET_NAME_PREDICTABLE, ether_setup);
	if (!dev)
		return ERR_PTR(-ENOMEM);
	*(struct port *)netdev_priv(dev) = (struct port) { owner, number };
	dev->netdev_ops = ops;
	dev->ethtool_ops = ethtool_ops;
	dev->priv_flags |= IFF_NO_QUEUE;
	dev->max_mtu = ETH_MAX_MTU;
	dev->lltx = true;
	eth_hw_addr_random(dev);
	return dev;
}

const void *shim_port_owner(struct net_device *dev, size_t *number)
{
	struct port *port = netdev_priv(dev);

	*number = port->number;
	return port->owner;
}

/* Consumes @skb, and has it arrive at @dev unless that is NULL. */
void shim_port_receive(struct net_device *dev, struct sk_buff *skb, u64 stamp,
		       bool deferred)
{
	if (!dev || skb_unclone(skb, GFP_ATOMIC)) {
		kfree_skb(skb);
		return;
	}
	if (__dev_forward_skb(dev, skb))
		return;
	skb_hwtstamps(skb)->hwtstamp = stamp;
	if (deferred)
		skb_shinfo(skb)->tx_flags |= SKBTX_HW_TSTAMP_NETDEV;
	netif_rx(skb);
}

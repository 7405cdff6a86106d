// SPDX-License-Identifier: GPL-2.0
/* Network devices, their namespaces and their clocks. */

#include <linux/dma-buf.h>
#include <linux/etherdevice.h>
#include <linux/ethtool.h>
#include <linux/if_vlan.h>
#include <linux/igmp.h>
#include <linux/inetdevice.h>
#include <linux/posix-clock.h>
#include <linux/ptp_clock_kernel.h>
#include <net/l3mdev.h>
#include <net/netdev_lock.h>

void shim_dev_hold(struct net_device *dev)
{
	dev_hold(dev);
}

void shim_dev_put(struct net_device *dev)
{
	dev_put(dev);
}

struct net *shim_dev_net_rcu(const struct net_device *dev)
{
	return dev_net_rcu(dev);
}

struct net *shim_maybe_get_net(struct net *net)
{
	return maybe_get_net(net);
}

void shim_put_net(struct net *net)
{
	put_net(net);
}

bool shim_is_vlan_dev(const struct net_device *dev)
{
	return is_vlan_dev(dev);
}

struct net_device *shim_vlan_dev_real_dev(const struct net_device *dev)
{
	return vlan_dev_real_dev(dev);
}

u16 shim_vlan_dev_vlan_id(const struct net_device *dev)
{
	return vlan_dev_vlan_id(dev);
}

int shim_l3mdev_master_ifindex_rcu(const struct net_device *dev)
{
	return l3mdev_master_ifindex_rcu(dev);
}

void shim_netdev_lock_ops(struct net_device *dev)
{
	netdev_lock_ops(dev);
}

void shim_netdev_unlock_ops(struct net_device *dev)
{
	netdev_unlock_ops(dev);
}

void *shim_netdev_priv(const struct net_device *dev)
{
	return netdev_priv(dev);
}

void shim_eth_hw_addr_random(struct net_device *dev)
{
	eth_hw_addr_random(dev);
}

bool shim_file_is_chr(const struct file *file)
{
	return S_ISCHR(file_inode(file)->i_mode);
}

struct cdev *shim_file_cdev(const struct file *file)
{
	return file_inode(file)->i_cdev;
}

const struct class *shim_kobj_class(struct kobject *kobj)
{
	return kobj_to_dev(kobj)->class;
}

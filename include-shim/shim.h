/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What bindgen reads: the kernel's headers, and wrappers for the inlines and
 * macros in them. A wrapper with no comment does what its namesake does.
 */
#ifndef ROXIDE_SHIM_H
#define ROXIDE_SHIM_H

#include <linux/crc32.h>
#include <linux/dim.h>
#include <linux/dma-buf.h>
#include <linux/ethtool.h>
#include <linux/hmm.h>
#include <linux/net_tstamp.h>
#include <linux/netfilter.h>
#include <linux/posix-clock.h>
#include <linux/ptp_clock_kernel.h>
#include <linux/vmalloc.h>
#include <net/net_namespace.h>
#include <net/udp_tunnel.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_umem_odp.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_netlink.h>
#include <rdma/uverbs_ioctl.h>

/* sync.c */
void shim_local_bh_disable(void);
void shim_local_bh_enable(void);
bool shim_in_irq_or_irqs_off(void);
void shim_rwlock_init(rwlock_t *lock, const char *name, void *key);
void shim_read_lock(rwlock_t *lock);
void shim_read_unlock(rwlock_t *lock);
unsigned long shim_write_lock_irqsave(rwlock_t *lock);
void shim_write_unlock_irqrestore(rwlock_t *lock, unsigned long flags);
void shim_init_work(struct work_struct *work, work_func_t func,
		    const char *name, void *key);
struct workqueue_struct *shim_alloc_workqueue(const char *name);
void shim_queue_bh_work_on(unsigned int cpu, struct work_struct *work);
bool shim_runs_on(unsigned int cpu);
void shim_cond_resched(void);
bool shim_fatal_signal_pending(void);
void shim_xa_init(struct xarray *xa);
int shim_xa_reserve_cyclic(struct xarray *xa, u32 *id, u32 min, u32 max,
			   u32 *next, bool may_sleep);
void *shim_xa_replace(struct xarray *xa, u32 id, void *entry);
u64 __percpu *shim_alloc_percpu_u64(size_t count);
void shim_this_cpu_add(u64 __percpu *counter, u64 amount);
u64 shim_sum_percpu(u64 __percpu *counter);

/* memory.c */
void *shim_vzalloc_account(size_t size);
unsigned long shim_vma_offset(struct vm_area_struct *vma);
int shim_map_vmalloc(struct vm_area_struct *vma, void *start, size_t size);
size_t shim_umem_page_addresses(struct ib_umem *umem, void **out, size_t room);
bool shim_odp_begin_invalidate(struct ib_umem_odp *odp,
			       const struct mmu_notifier_range *range,
			       unsigned long seq, unsigned long *start,
			       unsigned long *end);
void shim_odp_lock(struct ib_umem_odp *odp);
void shim_odp_unlock(struct ib_umem_odp *odp);
void *shim_odp_page_address(struct ib_umem_odp *odp, size_t index,
			    bool *writable);
void *shim_alloc_compound_page(unsigned int size);
void shim_get_page(const void *address);
void shim_put_page(const void *address);
bool shim_page_is_unshared(const void *address);
unsigned long shim_totalram_pages(void);
void shim_set_page_dirty(const void *address);
size_t shim_dma_buf_size(struct dma_buf *buf);
bool shim_dma_buf_is_writable(struct dma_buf *buf);
bool shim_dma_buf_has_vmap(struct dma_buf *buf);
void shim_dma_buf_lock(struct dma_buf *buf);
void shim_dma_buf_unlock(struct dma_buf *buf);
struct dma_buf_attachment *shim_dma_buf_attach(struct dma_buf *buf,
					       struct ib_device *device);

/* verbs.c */
enum {
	SHIM_PORT_ROCE_V2 = RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP,
	SHIM_NO_VLAN = 0xffff,
	SHIM_MAX_ATTRIBUTES = 4,
};

struct shim_attributes {
	struct attribute_group group;
	struct attribute *list[SHIM_MAX_ATTRIBUTES + 1];
	struct device_attribute entries[SHIM_MAX_ATTRIBUTES];
};

void shim_add_attribute(struct shim_attributes *all, size_t index, const char *name,
			ssize_t (*show)(struct device *, struct device_attribute *, char *),
			ssize_t (*store)(struct device *, struct device_attribute *,
					 const char *, size_t));
struct ib_device *shim_device_to_ibdev(struct device *dev);
void shim_get_ib_device(struct ib_device *device);
void shim_put_ib_device(struct ib_device *device);
bool shim_ib_device_try_get(struct ib_device *device);
struct ib_ucontext *shim_udata_context(struct ib_udata *udata);
bool shim_udata_is_forced(struct ib_udata *udata);
struct ib_udata *shim_bundle_udata(struct uverbs_attr_bundle *attrs);
int shim_gid_interface(const struct ib_gid_attr *gid, struct net_device *link,
		       u16 *vlan);
int shim_put_driver_table(struct sk_buff *msg, const char *const *names,
			  const u64 *values, size_t count);
int shim_ib_post_send(struct ib_qp *qp, const struct ib_send_wr *wr);
int shim_ib_post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr);
bool shim_ib_dma_map(struct ib_device *device, void *buffer, size_t size, u64 *address);
void shim_ib_dma_sync(struct ib_device *device, u64 address, size_t size);
void shim_ib_dma_unmap(struct ib_device *device, u64 address, size_t size);
int shim_loopback_path(struct ib_device *device, u32 port, u8 gid_index,
		       struct rdma_ah_attr *path);

/* netdev.c */
struct shim_netdev_info {
	char name[IFNAMSIZ];
	int ifindex;
	unsigned int mtu;
	enum ib_mtu ib_mtu;
	bool active;
	bool ethernet;
	/* Made from the MAC address; zero if there is none. */
	__be64 eui64;
};

void shim_dev_hold(struct net_device *dev);
void shim_dev_put(struct net_device *dev);
struct net_device *shim_vlan_real_dev_or_self(struct net_device *dev);
void shim_netdev_info(struct net_device *dev, struct shim_netdev_info *info);
bool shim_netdev_has_speed(struct net_device *dev);
struct net *shim_get_dev_net(struct net_device *dev);
void shim_put_net(struct net *net);
bool shim_netdev_is_in(struct net_device *dev, struct net *net);
void *shim_find_lower_dev(struct sk_buff *skb, struct xarray *by_ifindex);
bool shim_netdev_is_registered(struct net_device *dev);
int shim_get_ts_info(struct net_device *dev, struct kernel_ethtool_ts_info *info);
struct posix_clock *shim_file_posix_clock(struct file *file, const char *name);
int shim_posix_clock_read(struct posix_clock *clock, s64 *ns);

/* udp.c */
struct shim_flow {
	/* IPv4 addresses are mapped. */
	u8 source[16];
	u8 destination[16];
	int ifindex;
	u32 flow_label;
	u8 traffic_class;
	u8 hop_limit;
};

struct shim_route {
	struct dst_entry *dst;
	u32 cookie;
};

struct shim_datagram {
	const u8 *headers;
	const u8 *payload;
	u32 length;
	u32 segment;
	u16 vlan;
	/* The NIC's receive stamp or zero, and that NIC's index. */
	u64 stamp;
	int stamped_by;
};

struct socket *shim_udp_listen(struct net *net, bool ipv6, u16 port,
			       udp_tunnel_encap_rcv_t receive, void *data);
void shim_udp_close(struct socket *sock);
void *shim_sk_user_data(struct sock *sk);
struct socket *shim_join_group(struct net *net, int ifindex, const u8 *group);
int shim_hook_input(struct net *net, struct nf_hook_ops ops[2],
		    nf_hookfn *hook, void *data);
void shim_unhook_input(struct net *net, struct nf_hook_ops ops[2]);
bool shim_take_datagram(struct sk_buff *skb, u16 port);
int shim_open_datagram(struct sk_buff *skb, struct shim_datagram *out);
void shim_skb_detach(struct sk_buff *skb);
void shim_skb_get(struct sk_buff *skb);
void shim_skb_free(struct sk_buff *skb);
unsigned int shim_datagram_footprint(unsigned int size);
struct sk_buff *shim_alloc_datagram(void *memory, unsigned int size, u8 **data);
int shim_udp_transmit(struct net *net, struct shim_route *route,
		      const struct shim_flow *flow, struct sk_buff *skb,
		      unsigned int size, unsigned int segment);

/* testing.c, which only test modules link */
struct net_device *shim_alloc_port(const char *name, const struct net_device_ops *ops,
				   const struct ethtool_ops *ethtool_ops,
				   const void *owner, size_t number);
const void *shim_port_owner(struct net_device *dev, size_t *number);
void shim_port_receive(struct net_device *dev, struct sk_buff *skb, u64 stamp,
		       bool deferred);

#endif /* ROXIDE_SHIM_H */

// SPDX-License-Identifier: GPL-2.0
/* UDP sockets, routes and socket buffers. */

#include <linux/igmp.h>
#include <linux/inetdevice.h>
#include <net/addrconf.h>
#include <net/ip6_checksum.h>
#include <net/ip6_route.h>
#include <net/xfrm.h>

#include "shim.h"

static __be32 mapped_ipv4(const u8 *address)
{
	return get_unaligned((const __be32 *)(address + 12));
}

static bool is_ipv6(const u8 *address)
{
	return !ipv6_addr_v4mapped((const struct in6_addr *)address);
}

struct socket *shim_udp_listen(struct net *net, bool ipv6, u16 port,
			       udp_tunnel_encap_rcv_t receive, void *data)
{
	struct udp_port_cfg address = {
		.family = ipv6 ? AF_INET6 : AF_INET,
		.local_udp_port = htons(port),
		.ipv6_v6only = ipv6,
	};
	struct udp_tunnel_sock_cfg tunnel = {
		.sk_user_data = data,
		.encap_type = 1,
		.encap_rcv = receive,
	};
	struct socket *sock;
	int err;

	if (ipv6 && !IS_ENABLED(CONFIG_IPV6))
		return ERR_PTR(-EAFNOSUPPORT);
	err = udp_sock_create(net, &address, &sock);
	if (err)
		return ERR_PTR(err);
	setup_udp_tunnel_sock(net, sock->sk, &tunnel);
	return sock;
}

void shim_udp_close(struct socket *sock)
{
	udp_tunnel_sock_release(sock->sk);
}

void *shim_sk_user_data(struct sock *sk)
{
	return rcu_dereference_sk_user_data(sk);
}

/* ip_mc_join_group() succeeds even if it cannot allocate the interface's entry. */
static int check_joined(struct net *net, const struct ip_mreqn *request)
{
	struct net_device *dev = __dev_get_by_index(net, request->imr_ifindex);
	struct in_device *in_dev = dev ? __in_dev_get_rtnl(dev) : NULL;
	struct ip_mc_list *entry = in_dev ? rtnl_dereference(in_dev->mc_list) : NULL;

	for (; entry; entry = rtnl_dereference(entry->next_rcu))
		if (entry->multiaddr == request->imr_multiaddr.s_addr)
			return 0;
	return -ENOMEM;
}

/* A socket that keeps the interface in @group until sock_release(). */
struct socket *shim_join_group(struct net *net, int ifindex, const u8 *group)
{
	struct ip_mreqn request = {
		.imr_multiaddr.s_addr = mapped_ipv4(group),
		.imr_ifindex = ifindex,
	};
	struct socket *sock;
	int err;

	err = sock_create_kern(net, is_ipv6(group) ? AF_INET6 : AF_INET,
			       SOCK_DGRAM, 0, &sock);
	if (err)
		return ERR_PTR(err);
	rtnl_lock();
	lock_sock(sock->sk);
	if (IS_ENABLED(CONFIG_IPV6) && is_ipv6(group))
		err = ipv6_sock_mc_join(sock->sk, ifindex, (const struct in6_addr *)group);
	else
		err = ip_mc_join_group(sock->sk, &request) ?: check_joined(net, &request);
	release_sock(sock->sk);
	rtnl_unlock();
	if (err)
		sock_release(sock);
	return err ? ERR_PTR(err) : sock;
}

/* Runs @hook after the firewall. Without netfilter it is never run. */
int shim_hook_input(struct net *net, struct nf_hook_ops ops[2],
		    nf_hookfn *hook, void *data)
{
#ifdef CONFIG_NETFILTER
	for (int i = 0; i < 2; i++)
		ops[i] = (struct nf_hook_ops) {
			.hook = hook,
			.priv = data,
			.pf = i ? NFPROTO_IPV6 : NFPROTO_IPV4,
			.hooknum = NF_INET_LOCAL_IN,
			.priority = INT_MAX - 1,
		};
	return nf_register_net_hooks(net, ops, 2);
#else
	return 0;
#endif
}

void shim_unhook_input(struct net *net, struct nf_hook_ops ops[2])
{
#ifdef CONFIG_NETFILTER
	nf_unregister_net_hooks(net, ops, 2);
#endif
}

/*
 * Whether @skb is for @port, and UDP would pass it on as it is: an aggregate
 * from this machine, or one datagram with no checksum to verify. If so, it now
 * starts at its UDP header.
 */
bool shim_take_datagram(struct sk_buff *skb, u16 port)
{
	bool ipv6 = ip_hdr(skb)->version == 6;
	unsigned int offset = skb_network_header_len(skb);
	struct udphdr *udp = udp_hdr(skb);

	if ((ipv6 ? ipv6_hdr(skb)->nexthdr : ip_hdr(skb)->protocol) != IPPROTO_UDP ||
	    skb_is_nonlinear(skb) || skb->len < offset + sizeof(*udp) ||
	    udp->dest != htons(port))
		return false;
	if (skb_is_gso(skb) ?
	    skb_shinfo(skb)->gso_type != SKB_GSO_UDP_L4 || skb->ip_summed != CHECKSUM_PARTIAL :
	    udp->check || ntohs(udp->len) != skb->len - offset)
		return false;
	if (!xfrm_policy_check(NULL, XFRM_POLICY_IN, skb, ipv6 ? AF_INET6 : AF_INET))
		return false;
	__skb_pull(skb, offset);
	return true;
}

static void read_stamp(struct sk_buff *skb, struct shim_datagram *out)
{
	struct net_device *nic;

	out->stamp = skb_hwtstamps(skb)->hwtstamp;
	if (!out->stamp)
		return;
	nic = shim_vlan_real_dev_or_self(skb->dev);
	out->stamped_by = nic->ifindex;
	/* Then it is a pointer, which only the NIC's own driver can follow. */
	if (skb_shinfo(skb)->tx_flags & SKBTX_HW_TSTAMP_NETDEV)
		out->stamp = nic->netdev_ops->ndo_get_tstamp && !skb_is_redirected(skb) ?
			     netdev_get_tstamp(nic, skb_hwtstamps(skb), false) : 0;
}

/* Describes a received datagram that starts at its UDP header. */
int shim_open_datagram(struct sk_buff *skb, struct shim_datagram *out)
{
	int err;

	/* A deferred stamp may be in the buffer that linearising replaces. */
	read_stamp(skb, out);
	err = skb_linearize(skb);
	if (err)
		return err;
	out->headers = skb_network_header(skb);
	out->payload = skb->data + sizeof(struct udphdr);
	out->length = skb->len - sizeof(struct udphdr);
	out->segment = skb_shinfo(skb)->gso_size ?: out->length;
	out->vlan = rdma_vlan_dev_vlan_id(skb->dev);
	return 0;
}

/* Lets go of all that is valid only during the receive softirq. */
void shim_skb_detach(struct sk_buff *skb)
{
	skb_dst_drop(skb);
	skb_orphan(skb);
	nf_reset_ct(skb);
	skb->dev = NULL;
}

void shim_skb_get(struct sk_buff *skb)
{
	skb_get(skb);
}

/* Where it can, this leaves the head in the cache that napi_build_skb() takes from. */
void shim_skb_free(struct sk_buff *skb)
{
	/*
	 * Another CPU's would wait to be freed there, and keep its page from the
	 * pool. With fault injection, reuse would leave no allocation to fail.
	 */
	if (!IS_ENABLED(CONFIG_FAILSLAB) && in_softirq() && !shim_in_irq_or_irqs_off() &&
	    skb->alloc_cpu == smp_processor_id())
		napi_consume_skb(skb, 1);
	else
		consume_skb(skb);
}

unsigned int shim_datagram_footprint(unsigned int size)
{
	return SKB_HEAD_ALIGN(NET_SKB_PAD + size);
}

/*
 * An empty buffer with room at @data for @size bytes from the IP header on.
 * @memory is NULL, or a page fragment of its footprint, which is consumed.
 * Bottom halves must be off.
 */
struct sk_buff *shim_alloc_datagram(void *memory, unsigned int size, u8 **data)
{
	struct sk_buff *skb;

	if (memory) {
		skb = napi_build_skb(memory, shim_datagram_footprint(size));
		if (!skb)
			skb_free_frag(memory);
	} else {
		skb = alloc_skb(NET_SKB_PAD + size, GFP_ATOMIC | __GFP_NOWARN);
	}
	if (skb) {
		skb_reserve(skb, NET_SKB_PAD);
		*data = skb->data;
	}
	return skb;
}

static struct dst_entry *route_via(struct net *net, const struct shim_flow *flow,
				   int oif)
{
	struct flowi6 fl6 = { .flowi6_oif = oif, .flowi6_proto = IPPROTO_UDP };
	struct flowi4 fl4 = {
		.flowi4_oif = oif,
		.flowi4_proto = IPPROTO_UDP,
		.flowi4_dscp = inet_dsfield_to_dscp(flow->traffic_class),
		.saddr = mapped_ipv4(flow->source),
		.daddr = mapped_ipv4(flow->destination),
	};

	if (!is_ipv6(flow->source))
		return (struct dst_entry *)ip_route_output_key(net, &fl4);
	memcpy(&fl6.saddr, flow->source, sizeof(fl6.saddr));
	memcpy(&fl6.daddr, flow->destination, sizeof(fl6.daddr));
	fl6.flowlabel = ip6_make_flowinfo(flow->traffic_class, htonl(flow->flow_label));
	return ip6_dst_lookup_flow(net, NULL, &fl6, NULL);
}

/*
 * A lookup that names the interface takes any IPv4 address to be on the link,
 * which would hide a missing route. So first ask without naming it.
 */
static struct dst_entry *find_route(struct net *net, const struct shim_flow *flow)
{
	struct in6_addr *to = (struct in6_addr *)flow->destination;
	struct dst_entry *dst;

	if (!rdma_is_multicast_addr(to) && !rdma_link_local_addr(to) &&
	    !l3mdev_master_ifindex_by_index(net, flow->ifindex)) {
		dst = route_via(net, flow, 0);
		if (IS_ERR(dst) || dst_dev_rcu(dst)->ifindex == flow->ifindex)
			return dst;
		dst_release(dst);
	}
	return route_via(net, flow, flow->ifindex);
}

/* Leaves a valid route to the flow's destination in @route. */
static int refresh_route(struct net *net, struct shim_route *route,
			 const struct shim_flow *flow)
{
	struct dst_entry *dst = route->dst;

	if (dst && (dst->ops->family == AF_INET6) == is_ipv6(flow->source) &&
	    dst_check(dst, route->cookie))
		return 0;
	dst_release(dst);
	route->dst = NULL;

	dst = find_route(net, flow);
	if (IS_ERR(dst))
		return PTR_ERR(dst);
	route->dst = dst;
	route->cookie = is_ipv6(flow->source) ? rt6_get_cookie(dst_rt6_info(dst)) : 0;
	return 0;
}

static void offload_segmentation(struct sk_buff *skb, bool ipv6, unsigned int segment)
{
	unsigned int length = skb->len - skb_transport_offset(skb);

	skb_shinfo(skb)->gso_type = SKB_GSO_UDP_L4;
	skb_shinfo(skb)->gso_size = segment;
	skb_shinfo(skb)->gso_segs = DIV_ROUND_UP(length - sizeof(struct udphdr), segment);
	skb->ip_summed = CHECKSUM_PARTIAL;
	skb->csum_start = skb_transport_header(skb) - skb->head;
	skb->csum_offset = offsetof(struct udphdr, check);
	udp_hdr(skb)->check = ipv6 ?
		~udp_v6_check(length, &ipv6_hdr(skb)->saddr, &ipv6_hdr(skb)->daddr, 0) :
		~udp_v4_check(length, ip_hdr(skb)->saddr, ip_hdr(skb)->daddr, 0);
}

/*
 * Sends and consumes @skb, whose first @size bytes are filled in from the IP
 * header on. Each @segment bytes of payload become one datagram. Returns
 * -ENOBUFS if a queue was full.
 */
int shim_udp_transmit(struct net *net, struct shim_route *route,
		      const struct shim_flow *flow, struct sk_buff *skb,
		      unsigned int size, unsigned int segment)
{
	bool ipv6 = IS_ENABLED(CONFIG_IPV6) && is_ipv6(flow->source);
	unsigned int ip_len = ipv6 ? sizeof(struct ipv6hdr) : sizeof(struct iphdr);
	unsigned int packet_len = ip_len + sizeof(struct udphdr) + segment;
	int err;

	guard(rcu)();
	err = refresh_route(net, route, flow);
	if (!err && packet_len > dst_mtu(route->dst))
		err = -EMSGSIZE;
	if (err) {
		kfree_skb(skb);
		return err;
	}

	__skb_put(skb, size);
	skb_reset_network_header(skb);
	skb_set_transport_header(skb, ip_len);
	skb_dst_set_noref(skb, route->dst);
	skb->priority = rt_tos2priority(flow->traffic_class);
	if (size > packet_len)
		offload_segmentation(skb, ipv6, segment);
	err = ipv6 ? ip6_local_out(net, NULL, skb) : ip_local_out(net, NULL, skb);
	return err > 0 ? net_xmit_errno(err) : err;
}

// SPDX-License-Identifier: GPL-2.0
/* Netfilter, routes and socket buffers. */

#include <linux/netfilter.h>
#include <net/addrconf.h>
#include <net/ip6_route.h>
#include <net/ip_fib.h>
#include <net/udp.h>
#include <net/xfrm.h>

enum {
	SHIM_SMP_CACHE_BYTES = SMP_CACHE_BYTES,
	SHIM_GFP_SKB = GFP_ATOMIC | __GFP_NOWARN,
	SHIM_GFP_POOL = SHIM_GFP_SKB | __GFP_COMP | __GFP_NOMEMALLOC,
};

unsigned long shim_get_free_pages(gfp_t flags, unsigned int order)
{
	return __get_free_pages(flags, order);
}

void shim_get_page_at(const void *address)
{
	get_page(virt_to_page(address));
}

void shim_put_page_at(const void *address)
{
	put_page(virt_to_page(address));
}

int shim_page_count_at(const void *head)
{
	return atomic_read_acquire(&virt_to_page(head)->_refcount);
}

struct nf_hook_entries __rcu **shim_nf_local_in_ipv4(struct net *net)
{
	return &net->nf.hooks_ipv4[NF_INET_LOCAL_IN];
}

struct nf_hook_entries __rcu **shim_nf_local_in_ipv6(struct net *net)
{
	return &net->nf.hooks_ipv6[NF_INET_LOCAL_IN];
}

/* Its place among the structure's groups differs between kernels. */
u16 shim_skb_alloc_cpu(const struct sk_buff *skb)
{
	return skb->alloc_cpu;
}

/* It is an inline in a kernel with no tracepoints. */
void shim_consume_skb(struct sk_buff *skb)
{
	consume_skb(skb);
}

void shim_skb_get(struct sk_buff *skb)
{
	skb_get(skb);
}

int shim_skb_linearize(struct sk_buff *skb)
{
	return skb_linearize(skb);
}

bool shim_pskb_may_pull(struct sk_buff *skb, unsigned int len)
{
	return pskb_may_pull(skb, len);
}

void shim_skb_ext_reset(struct sk_buff *skb)
{
	skb_ext_reset(skb);
}

int shim_skb_unclone(struct sk_buff *skb, gfp_t flags)
{
	return skb_unclone(skb, flags);
}

void shim_skb_orphan(struct sk_buff *skb)
{
	skb_orphan(skb);
}

void shim_skb_dst_drop(struct sk_buff *skb)
{
	skb_dst_drop(skb);
}

void shim_skb_dst_set_noref(struct sk_buff *skb, struct dst_entry *dst)
{
	skb_dst_set_noref(skb, dst);
}

void shim_nf_reset_ct(struct sk_buff *skb)
{
	nf_reset_ct(skb);
}

int shim_xfrm_policy_check(struct sock *sk, int dir, struct sk_buff *skb, u16 family)
{
	return xfrm_policy_check(sk, dir, skb, family);
}

int shim_inet_iif(const struct sk_buff *skb)
{
	return inet_iif(skb);
}

int shim_inet6_iif(const struct sk_buff *skb)
{
	return inet6_iif(skb);
}

int shim_inet_sdif(const struct sk_buff *skb)
{
	return inet_sdif(skb);
}

int shim_inet6_sdif(const struct sk_buff *skb)
{
	return inet6_sdif(skb);
}

int shim_fib_lookup(struct net *net, struct flowi4 *fl4, struct fib_result *res)
{
	return fib_lookup(net, fl4, res, 0);
}

u32 shim_fib_result_table(const struct fib_result *res)
{
	return res->table->tb_id;
}

const void *shim_dst_xfrm(const struct dst_entry *dst)
{
	return dst_xfrm(dst);
}

bool shim_dst_has_lwtstate(const struct dst_entry *dst)
{
	return dst->lwtstate;
}

struct dst_entry *shim_ip6_dst_lookup_flow(struct net *net, struct flowi6 *fl6)
{
	return ip6_dst_lookup_flow(net, NULL, fl6, NULL);
}

u32 shim_rt6_get_cookie(struct dst_entry *dst)
{
	return rt6_get_cookie(dst_rt6_info(dst));
}

struct dst_entry *shim_dst_check(struct dst_entry *dst, u32 cookie)
{
	return dst_check(dst, cookie);
}

u32 shim_dst_mtu(const struct dst_entry *dst)
{
	return dst_mtu(dst);
}

struct net_device *shim_dst_dev_rcu(const struct dst_entry *dst)
{
	return dst_dev_rcu(dst);
}

char shim_rt_tos2priority(u8 tos)
{
	return rt_tos2priority(tos);
}

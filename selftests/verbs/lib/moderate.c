// SPDX-License-Identifier: GPL-2.0
/* Setting and reading a CQ's moderation. */
#include <linux/netlink.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_netlink.h>

#include "fixture.h"

static int issue_modify_cq(struct ibv_cq *cq, uint16_t count, uint16_t period)
{
	struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_ex_cmd_hdr extension;
		struct ib_uverbs_ex_modify_cq body;
	} command = {
		.header.command = IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_MODIFY_CQ,
		.header.in_words = sizeof(command.body) / 8,
		.body = { cq->handle, IBV_CQ_ATTR_MODERATE, { count, period }, 0 },
	};

	return write(cq->context->cmd_fd, &command, sizeof(command)) < 0 ? errno : 0;
}

/* The stock provider has no ibv_modify_cq(), but the kernel's command works on its CQs. */
int modify_cq(struct ibv_cq *cq, uint16_t count, uint16_t period)
{
	struct ibv_modify_cq_attr attr = { IBV_CQ_ATTR_MODERATE, { count, period } };
	int error = ibv_modify_cq(cq, &attr);

	return error == EOPNOTSUPP ? issue_modify_cq(cq, count, period) : error;
}

/* The largest value of the driver attribute @name in a netlink reply. */
static uint64_t largest(const char *reply, size_t length, const char *name)
{
	size_t size = strlen(name) + 1;
	uint64_t value, most = 0;

	for (const char *at = reply; (at = memmem(at, reply + length - at, name, size)); ) {
		const struct nlattr *next = (const void *)(at + NLA_ALIGN(size));

		if (next->nla_type == RDMA_NLDEV_ATTR_PAD)
			next++;
		memcpy(&value, next + 1, sizeof(value));
		most = value > most ? value : most;
		at += size;
	}
	return most;
}

/* Starting the rdma tool would take longer than the load that is being watched. */
struct ibv_moderate_cq slowest_profile(struct end *end)
{
	struct {
		struct nlmsghdr header;
		struct nlattr attribute;
		uint32_t device;
	} request = {
		.header.nlmsg_len = sizeof(request),
		.header.nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_RES_CQ_GET),
		.header.nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP,
		.attribute = { NLA_HDRLEN + sizeof(uint32_t), RDMA_NLDEV_ATTR_DEV_INDEX },
		.device = ibv_get_device_index(end->port->device),
	};
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA);
	char reply[8192] __attribute__((aligned(4)));
	ssize_t length;

	CHECK_EQ(send(fd, &request, sizeof(request), 0), sizeof(request));
	length = recv(fd, reply, sizeof(reply), 0);
	CHECK(length > 0 && memmem(reply, length, "period", sizeof("period")));
	close(fd);
	return (struct ibv_moderate_cq){ largest(reply, length, "count"), largest(reply, length, "period") };
}

// SPDX-License-Identifier: GPL-2.0
/* The few requests of the rdma tool that cases make too often to start it for. */
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

#include "stress.h"

struct message {
	struct nlmsghdr header;
	char body[4096];
};

#define REQUEST(command, flags) { .header = {					\
	NLMSG_HDRLEN, RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_##command), \
	NLM_F_REQUEST | (flags), 0, 0 } }

static void put(struct message *message, int type, const void *value, size_t size)
{
	struct nlattr *attribute = (void *)message + message->header.nlmsg_len;

	*attribute = (struct nlattr){ NLA_HDRLEN + size, type };
	memcpy(attribute + 1, value, size);
	message->header.nlmsg_len += NLA_ALIGN(attribute->nla_len);
}

#define put_string(message, type, text) put(message, type, text, strlen(text) + 1)

/* Replaces a request with the first part of its reply, and returns an errno. */
static int exchange_on(int fd, struct message *message)
{
	if (send(fd, message, message->header.nlmsg_len, 0) < 0 ||
	    recv(fd, message, sizeof(*message), 0) < 0)
		return errno;
	if (message->header.nlmsg_type == NLMSG_ERROR)
		return -((struct nlmsgerr *)message->body)->error;
	return 0;
}

static int exchange(struct message *message)
{
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA), error;

	if (fd < 0)
		return errno;
	error = exchange_on(fd, message);
	close(fd);
	return error;
}

#define for_each_attribute(attribute, start, end)				\
	for (const struct nlattr *attribute = (start); (void *)attribute < (void *)(end); \
	     attribute = (void *)attribute + NLA_ALIGN(attribute->nla_len))

static long sum_counts(const void *start, const void *end)
{
	uint64_t sum = 0, count;

	for_each_attribute(attribute, start, end) {
		switch (attribute->nla_type & NLA_TYPE_MASK) {
		case RDMA_NLDEV_ATTR_RES_SUMMARY:
		case RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY:
			sum += sum_counts(attribute + 1, (void *)attribute + attribute->nla_len);
			break;
		case RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR:
			memcpy(&count, attribute + 1, sizeof(count));
			sum += count;
		}
	}
	return sum;
}

long count_objects(const struct end *end)
{
	uint32_t index = ibv_get_device_index(end->port->device);
	struct message message = REQUEST(RES_GET, 0);
	long count;

	put(&message, RDMA_NLDEV_ATTR_DEV_INDEX, &index, sizeof(index));
	MUST(exchange(&message));
	count = sum_counts(message.body, (void *)&message + message.header.nlmsg_len);
	CHECK(count > 0);
	return count;
}

int add_link(const char *name, const char *type, const char *netdev)
{
	struct message message = REQUEST(NEWLINK, NLM_F_ACK);

	put_string(&message, RDMA_NLDEV_ATTR_DEV_NAME, name);
	put_string(&message, RDMA_NLDEV_ATTR_LINK_TYPE, type);
	put_string(&message, RDMA_NLDEV_ATTR_NDEV_NAME, netdev);
	return exchange(&message);
}

/* Whether a message that describes a device is about @name; if so, sets @index. */
static bool describes(const struct message *device, const char *name, uint32_t *index)
{
	for_each_attribute(attribute, (void *)device->body, (void *)device + device->header.nlmsg_len) {
		if (attribute->nla_type == RDMA_NLDEV_ATTR_DEV_INDEX)
			memcpy(index, attribute + 1, sizeof(*index));
		if (attribute->nla_type == RDMA_NLDEV_ATTR_DEV_NAME)
			return !strcmp((char *)(attribute + 1), name);
	}
	return false;
}

int delete_link(const char *name)
{
	struct message device = REQUEST(GET, NLM_F_DUMP), message = REQUEST(DELLINK, NLM_F_ACK);
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA);
	uint32_t index = 0;

	/* Each device comes in a datagram of its own. */
	MUST(exchange_on(fd, &device));
	while (device.header.nlmsg_type != NLMSG_DONE && !describes(&device, name, &index))
		CHECK(recv(fd, &device, sizeof(device), 0) > 0);
	close(fd);
	if (device.header.nlmsg_type == NLMSG_DONE)
		return ENODEV;
	put(&message, RDMA_NLDEV_ATTR_DEV_INDEX, &index, sizeof(index));
	return exchange(&message);
}

// SPDX-License-Identifier: GPL-2.0
/*
 * The kernel's rules for the driver's part of a verb. These cases write their own
 * commands to the device file, as a provider from another release might.
 */
#include <fcntl.h>
#include <rdma/ib_user_verbs.h>

#include "fixture.h"

#define MAGIC 0x69786f72 /* "roxi" */
#define CQ_WITH_DIM 1
/* Longer than any request or response that the driver has. */
#define WORDS 16

/* The driver's part of a command. */
struct udata {
	uint32_t in[WORDS], out[WORDS];
	size_t in_words;
};

#define REQUEST(words, ...) (&(struct udata){ .in_words = words, .in = { __VA_ARGS__ } })

/* The core's part of the latest response. */
static union {
	uint32_t handle;
	uint8_t bytes[512];
} response;

static int open_file(const struct end *end)
{
	char path[128];
	int fd;

	skip_on_rxe(end, "these are the rules of roxide's ABI");
	snprintf(path, sizeof(path), "/dev/infiniband/%s", end->port->device->dev_name);
	CHECK((fd = open(path, O_RDWR)) >= 0);
	return fd;
}

/* Returns zero or an errno. A command that has a response starts with its address. */
static int execute(int fd, uint32_t verb, const void *core, size_t size, size_t room,
		   struct udata *udata)
{
	bool is_extended = verb & IB_USER_VERBS_CMD_FLAG_EXTENDED;
	size_t in = udata->in_words * 4, out = room ? sizeof(udata->out) : 0;
	struct ib_uverbs_ex_cmd_hdr extension = { (uintptr_t)&response, in / 8, out / 8, 0 };
	struct ib_uverbs_cmd_hdr header = { verb, (8 + size + in) / 4, (room + out) / 4 };
	uint8_t command[512], *next = command;

	if (is_extended)
		header = (struct ib_uverbs_cmd_hdr){ verb, size / 8, room / 8 };
	next = mempcpy(next, &header, sizeof(header));
	next = mempcpy(next, &extension, is_extended ? sizeof(extension) : 0);
	next = mempcpy(next, core, size);
	next = mempcpy(next, udata->in, in);
	memset(&response, 0xff, sizeof(response));
	if (write(fd, command, next - command) < 0)
		return errno;
	memcpy(udata->out, response.bytes + room, out);
	return 0;
}

#define COMMAND(fd, verb, name, udata, ...)						\
	execute(fd, IB_USER_VERBS_CMD_##verb,						\
		&(struct ib_uverbs_##name){ .response = (uintptr_t)&response, __VA_ARGS__ }, \
		sizeof(struct ib_uverbs_##name), sizeof(struct ib_uverbs_##name##_resp), udata)

static int get_context(int fd, struct udata *udata)
{
	return COMMAND(fd, GET_CONTEXT, get_context, udata);
}

static int make_raw_cq(int fd, struct udata *udata)
{
	return COMMAND(fd, CREATE_CQ, create_cq, udata, .cqe = 1, .comp_channel = -1);
}

static void expect_zeros_from(const struct udata *udata, size_t word)
{
	for (; word < WORDS; word++)
		CHECK_EQ(udata->out[word], 0);
}

TEST(longer_context_request_keeps_the_extension)
{
	for (size_t words = 2; words <= WORDS; words += 7) {
		struct udata *udata = REQUEST(words, MAGIC, 1);
		int fd = open_file(a);

		note("%zu words", words);
		MUST(get_context(fd, udata));
		CHECK(udata->out[0] == 1 && udata->out[1] >= 1);
		expect_zeros_from(udata, 2);
		MUST(make_raw_cq(fd, REQUEST(2, CQ_WITH_DIM)));
	}
}

TEST(context_request_of_zeros_has_no_extension)
{
	for (size_t words = 0; words <= WORDS; words += WORDS / 2) {
		struct udata *udata = REQUEST(words);
		int fd = open_file(a);

		note("%zu words", words);
		MUST(get_context(fd, udata));
		expect_zeros_from(udata, 0);
		CHECK_EQ(make_raw_cq(fd, REQUEST(2, CQ_WITH_DIM)), EOPNOTSUPP);
		MUST(make_raw_cq(fd, REQUEST(2)));
	}
}

TEST(unknown_context_request_is_refused)
{
	int fd = open_file(a);

	CHECK_EQ(get_context(fd, REQUEST(3, MAGIC, 1, 1)), EOPNOTSUPP);
	CHECK_EQ(get_context(fd, REQUEST(2, MAGIC + 1, 1)), EOPNOTSUPP);
	CHECK_EQ(get_context(fd, REQUEST(2, 0, 1)), EOPNOTSUPP);
	MUST(get_context(fd, REQUEST(2, MAGIC, 1)));
}

TEST(shorter_request_is_read_as_if_padded)
{
	int fd = open_file(a);

	CHECK_EQ(get_context(fd, REQUEST(1, MAGIC)), EPROTO);
	MUST(get_context(fd, REQUEST(2, MAGIC, 1)));
	MUST(make_raw_cq(fd, REQUEST(1, CQ_WITH_DIM)));
	/* Both flags at once are an error, which shows that the word was read. */
	CHECK_EQ(make_raw_cq(fd, REQUEST(1, 3)), EINVAL);
}

/* @call must refuse a last word that is not zero, and leave zeros after @known words of response. */
#define FOLLOWS_THE_RULES(known, call) ({					\
	struct udata *udata = REQUEST(WORDS, [WORDS - 1] = 1);			\
										\
	CHECK_EQ(call, EOPNOTSUPP);						\
	udata->in[WORDS - 1] = 0;						\
	MUST(call);								\
	expect_zeros_from(udata, known);					\
	response.handle;							\
})

static void check_each_verb(struct end *a, struct udata *context)
{
	const uint32_t extended = IB_USER_VERBS_CMD_FLAG_EXTENDED;
	struct ib_uverbs_ah_attr address = {
		.grh = { .sgid_index = a->port->gid_index, .hop_limit = 1 }, .is_global = 1, .port_num = PORT,
	};
	struct ib_uverbs_ex_modify_qp to_reset = {
		.base = { .attr_mask = IBV_QP_STATE, .qp_state = IBV_QPS_RESET },
	};
	struct ib_uverbs_modify_srq limit = { .attr_mask = IBV_SRQ_LIMIT };
	struct ib_uverbs_ex_query_device query = {};
	uintptr_t buffer = (uintptr_t)a->buf;
	int fd = open_file(a);
	uint32_t pd, cq, mr;

	enter_netns(a);
	memcpy(address.grh.dgid, &a->gid, sizeof(a->gid));
	MUST(get_context(fd, context));
	FOLLOWS_THE_RULES(4, execute(fd, extended | IB_USER_VERBS_EX_CMD_QUERY_DEVICE, &query,
				     sizeof(query), sizeof(struct ib_uverbs_ex_query_device_resp), udata));
	pd = FOLLOWS_THE_RULES(0, COMMAND(fd, ALLOC_PD, alloc_pd, udata));
	cq = FOLLOWS_THE_RULES(4, make_raw_cq(fd, udata));
	FOLLOWS_THE_RULES(4, COMMAND(fd, RESIZE_CQ, resize_cq, udata, .cq_handle = cq, .cqe = 8));
	limit.srq_handle = FOLLOWS_THE_RULES(6, COMMAND(fd, CREATE_SRQ, create_srq, udata,
							.pd_handle = pd, .max_wr = 1));
	FOLLOWS_THE_RULES(0, execute(fd, IB_USER_VERBS_CMD_MODIFY_SRQ, &limit, sizeof(limit), 0, udata));
	to_reset.base.qp_handle = FOLLOWS_THE_RULES(8, COMMAND(fd, CREATE_QP, create_qp, udata,
		.pd_handle = pd, .send_cq_handle = cq, .recv_cq_handle = cq, .qp_type = IBV_QPT_RC));
	FOLLOWS_THE_RULES(0, execute(fd, extended | IB_USER_VERBS_EX_CMD_MODIFY_QP, &to_reset,
				     sizeof(to_reset), sizeof(struct ib_uverbs_ex_modify_qp_resp), udata));
	FOLLOWS_THE_RULES(2, COMMAND(fd, CREATE_AH, create_ah, udata, .pd_handle = pd, .attr = address));
	mr = FOLLOWS_THE_RULES(0, COMMAND(fd, REG_MR, reg_mr, udata, .pd_handle = pd, .start = buffer,
					  .hca_va = buffer, .length = PAGE));
	FOLLOWS_THE_RULES(0, COMMAND(fd, REREG_MR, rereg_mr, udata, .mr_handle = mr,
				     .flags = IBV_REREG_MR_CHANGE_ACCESS));
	FOLLOWS_THE_RULES(0, COMMAND(fd, ALLOC_MW, alloc_mw, udata, .pd_handle = pd,
				     .mw_type = IBV_MW_TYPE_1));
}

TEST(each_verb_refuses_unknown_bytes_and_clears_its_response)
{
	check_each_verb(a, REQUEST(0));
	check_each_verb(a, REQUEST(2, MAGIC, 1));
}

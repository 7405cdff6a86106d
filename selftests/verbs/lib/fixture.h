/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The two ends of a conversation, and the steps that cases are written in.
 * Macros that end in "..." take designated initialisers that override defaults:
 *
 *	connect_ends(a, b, .rnr_retry = 0);
 *	post(a, IBV_WR_SEND, .length = 3);
 */
#ifndef FIXTURE_H
#define FIXTURE_H

#include <arpa/inet.h>
#include <infiniband/verbs.h>
#include <sys/mman.h>

#include "harness.h"

#define PORT 1
#define PAGE ((long)getpagesize())
#define BUFFER (128 * 1024)
/* A message of one packet, and one of several at any MTU. Both need padding. */
#define SMALL 61
#define LARGE (3 * 4096 + 5)
/* The buffer divides into slots that each hold a LARGE message. */
#define SLOT (16 * 1024)
#define SLOTS (BUFFER / SLOT)
#define GRH ((int)sizeof(struct ibv_grh))
#define QKEY 0x1234abcd
#define IMMEDIATE 0x01020304

#define REMOTE_ACCESS (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
#define FULL_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | REMOTE_ACCESS)
#define ON_DEMAND (IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS | IBV_ACCESS_ON_DEMAND)

/* An ACK timeout of 67 ms, for cases that wait for it to expire. */
#define SHORT_TIMEOUT 14

struct port {
	struct ibv_device *device;
	int gid_index;
	const char *netns;
	bool is_rxe;
};

struct qp_options {
	enum ibv_qp_type type;
	uint32_t depth, sges, max_inline, psn;
	unsigned int access;
	uint64_t send_ops;
	enum ibv_mtu mtu; /* zero for the port's */
	uint8_t timeout, retry_cnt, rnr_retry, min_rnr_timer, rd_atomic;
	bool signal_all;
};

/* A copy of an end shares everything with it, and can be given its own QP. */
struct end {
	const struct port *port;
	struct end *peer;
	struct ibv_context *context;
	struct ibv_device_attr_ex device;
	struct ibv_port_attr link;
	union ibv_gid gid;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *scq, *rcq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct qp_options options;
	/* With XRC, @qp only sends. The peer sends to @target, and names @xrc_srq. */
	struct ibv_xrcd *xrcd;
	struct ibv_qp *target;
	struct ibv_srq *xrc_srq;
	struct ibv_ah *ah;
	struct ibv_mr *mr;
	/*
	 * @shadow is what @buf ought to hold. They start out equal and random,
	 * and must be equal when a case ends, so a stray write fails any case.
	 */
	uint8_t *buf, *shadow;
};

/* end.c */
void find_port(struct port *port, char *argument);
void open_ends(struct end *a, const struct port *a_port, struct end *b, const struct port *b_port);
void enter_netns(const struct end *end);
bool is_ipv4(const struct end *end);
/* The @n-th group of the same IP version as @end. */
union ibv_gid multicast_gid(const struct end *end, uint16_t n);
struct ibv_cq *create_cq(struct end *end, int entries);
void create_srq(struct end *end, uint32_t depth);

/*
 * make.c: where the fixture's QPs and CQs come from. The program verbs_direct has
 * its own, which give them the flags of the direct verbs.
 */
extern uint32_t direct_qp_flags;
struct ibv_qp *make_qp(struct end *end, struct ibv_qp_init_attr_ex *init);
struct ibv_cq *make_cq(struct end *end, int entries);

/* xrc.c */
/* RC, unless TRANSPORT=xrc is in the environment. */
extern enum ibv_qp_type reliable_type;
/* @fd is that of the file by which it is shared, or -1. */
struct ibv_xrcd *try_open_xrcd(struct end *end, int fd, int flags);
/* These two are in @end's XRC domain, which is opened if there is none. */
struct ibv_srq *try_create_xrc_srq(struct end *end, uint32_t depth, uint32_t sges);
struct ibv_qp *try_create_target(struct end *end);
/* The QP that the peer's requests reach. */
#define responder(end) ((end)->target ?: (end)->qp)
/* The number of @end's XRC SRQ, or zero. */
uint32_t srq_number(const struct end *end);

/* sysfs.c: @name is a path within the folder of @end's device. */
const char *read_attribute(const struct end *end, const char *name);
/* Returns zero or an errno. */
int write_attribute(const struct end *end, const char *name, const char *value);
long counter(const struct end *end, const char *name);

/* confine.c: runs @function in a thread that dies at any system call. True if it returned. */
bool runs_without_system_calls(void (*function)(void *), void *argument);

/* buffer.c */
void *map(size_t length, int flags);
void randomise(void *memory, size_t length);
struct ibv_mr *try_register_implicit(struct end *end, unsigned int access);
/* With MEMORY=implicit in the environment, an on-demand region is implicit, and so is the first buffer's. */
bool wants_implicit(void);
struct ibv_mr *register_buffer(struct end *end, unsigned int access);
struct ibv_dm *try_alloc_dm(struct end *end, size_t length);
#define DM_ACCESS (FULL_ACCESS | IBV_ACCESS_ZERO_BASED)
#define register_dm(end, dm, at, length) MADE(ibv_reg_dm_mr((end)->pd, dm, at, length, DM_ACCESS))
/* Replaces the buffer with BUFFER bytes at @memory, left as they are. */
void use_buffer(struct end *end, void *memory, unsigned int access);
void scramble(struct end *end);
void set_word(struct end *end, size_t at, uint64_t value);
/* Excuses bytes whose content is not defined. */
void ignore_data(struct end *end, size_t at, size_t length);
void expect_untouched(struct end *end);
void expect_bytes(struct end *end, size_t at, const void *bytes, size_t length);
#define expect_bytes(...) TRACED(expect_bytes(__VA_ARGS__))
#define expect_word(end, at, value) expect_bytes(end, at, &(uint64_t){ value }, sizeof(uint64_t))
/* The bytes came from the same place in the peer's buffer. */
#define expect_data(end, at, length) expect_bytes(end, at, (end)->peer->shadow + (at), length)

/* qp.c */
#define QP_OPTIONS(...) (&(struct qp_options){					\
	.type = reliable_type, .depth = 16, .sges = 4, .max_inline = 64, .psn = 0x123456, \
	.access = REMOTE_ACCESS, .timeout = 18, .retry_cnt = 7, .rnr_retry = 7,	\
	.min_rnr_timer = 14, .rd_atomic = 4, __VA_ARGS__ })
struct ibv_qp *try_create_qp(struct end *end, const struct qp_options *options);
#define create_qp(end, ...) MADE(try_create_qp(end, QP_OPTIONS(__VA_ARGS__)))
struct ibv_ah_attr address_of(const struct end *from, union ibv_gid gid);
/* Fills in what the step up to @state needs, and returns its mask. */
int transition(const struct end *end, enum ibv_qp_state state, struct ibv_qp_attr *attr);
void move_to(struct end *end, enum ibv_qp_state state);
#define move_to(...) TRACED(move_to(__VA_ARGS__))
/* Takes a QP from RESET to RTS. */
void bring_up(struct end *end);
void connect_with(struct end *a, struct end *b, const struct qp_options *options);
#define connect_ends(a, b, ...) TRACED(connect_with(a, b, QP_OPTIONS(__VA_ARGS__)))
struct ibv_qp_attr query_qp(struct end *end);
#define expect_state(end, state) WAIT_UNTIL(query_qp(end).qp_state == (state))
#define expect_failed_responder(at) expect_state(&(struct end){ .qp = responder(at) }, IBV_QPS_ERR)
int path_mtu(struct end *end);

/* work.c */
struct work {
	enum ibv_wr_opcode opcode;
	uint64_t id;
	unsigned int flags;
	size_t at; /* added to both @local and @remote */
	uint32_t length;
	uint8_t *local, *remote;
	uint32_t lkey, rkey;
	struct ibv_sge *sges; /* in place of @local, @length and @lkey */
	int num_sge;
	uint32_t immediate, invalidate;
	uint64_t compare_add, swap;
	struct ibv_ah *ah;
	uint32_t qpn, qkey;
	uint32_t srqn; /* zero for that of the peer's XRC SRQ */
};

#define WORK(end, ...) (&(struct work){						\
	.flags = IBV_SEND_SIGNALED, .length = SMALL, .immediate = IMMEDIATE,	\
	.local = (end)->buf, .lkey = (end)->mr->lkey,				\
	.remote = (end)->peer->buf, .rkey = (end)->peer->mr->rkey,		\
	.ah = (end)->ah, .qkey = QKEY, __VA_ARGS__ })
struct ibv_sge sge(const struct end *end, size_t at, uint32_t length);
int try_post(struct end *end, const struct work *work);
int try_post_recv(struct end *end, const struct work *work);
/* Opens an ibv_wr_*() batch whose requests are signalled and have id 0. */
struct ibv_qp_ex *start_work(struct end *end);
void complete_work(struct end *end, const struct work *work);
#define post(end, op, ...) MUST(try_post(end, WORK(end, .opcode = op, __VA_ARGS__)))
#define post_recv(end, ...) MUST(try_post_recv(end, WORK(end, .length = SLOT, __VA_ARGS__)))
/* Posts, and expects success. */
#define complete(end, op, ...) TRACED(complete_work(end, WORK(end, .opcode = op, __VA_ARGS__)))
/* One SEND, WRITE or READ of fresh data, checked at both ends. */
void transfer_work(struct end *end, const struct work *work);
#define transfer(end, op, ...) TRACED(transfer_work(end, WORK(end, .opcode = op, __VA_ARGS__)))
/* Both leave the new key in @mw. The second expects success. */
void post_bind(struct end *end, struct ibv_mw *mw, struct ibv_mw_bind_info info);
void bind_window(struct end *end, struct ibv_mw *mw, struct ibv_mw_bind_info info);

/* expect.c */
struct ibv_wc expect_wc(struct end *end, struct ibv_cq *cq, uint64_t id, enum ibv_wc_status status);
#define expect_send_status(end, id, status) TRACED(expect_wc(end, (end)->scq, id, status))
#define expect_recv_status(end, id, status) TRACED(expect_wc(end, (end)->rcq, id, status))
#define expect_done(end, id, op) CHECK_EQ(expect_send_status(end, id, IBV_WC_SUCCESS).opcode, op)
/* The receive that a SEND of @length bytes consumed. */
struct ibv_wc expect_recv(struct end *end, uint64_t id, uint32_t length);
#define expect_recv(...) TRACED(expect_recv(__VA_ARGS__))
void expect_no_completion(struct ibv_cq *cq);
#define expect_no_completion(...) TRACED(expect_no_completion(__VA_ARGS__))
bool readable(int fd, long timeout);
/* Takes one completion event, if @cq raises one within @timeout. */
bool cq_event(struct ibv_cq *cq, long timeout);
/* The same for an asynchronous event, passing over those of other types. */
bool async_event(struct end *end, enum ibv_event_type type, const void *object, long timeout);
#define expect_event(end, type, object) CHECK(async_event(end, type, object, PATIENCE))
/* The responder turned down @end's request 0 for its key, range or rights. */
void expect_access_error(struct end *end);
#define expect_access_error(...) TRACED(expect_access_error(__VA_ARGS__))

/* moderate.c */
int modify_cq(struct ibv_cq *cq, uint16_t count, uint16_t period);
/* The largest count and period among the CQs of @end's device. */
struct ibv_moderate_cq slowest_profile(struct end *end);

/* stamps.c: completion timestamps, which need roxide's provider. */
#define BOTH_STAMPS \
	(IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK)
/* Stamps are in nanoseconds, and the harness's times in microseconds. */
#define NS(microseconds) (1000L * (microseconds))

struct stamp {
	long ticks, wall;
};

/* @cq must have been made as an extended CQ. */
#define extended(cq) ((struct ibv_cq_ex *)(cq))
#define start_poll(cq) ibv_start_poll(extended(cq), &(struct ibv_poll_cq_attr){})
struct ibv_cq *create_extended_cq(struct end *end, int entries, uint64_t wc_flags);
/* QPs that either end makes afterwards have both forms of stamp on both CQs. */
void use_stamps(struct end *a, struct end *b);
struct stamp expect_stamp_of(struct ibv_cq *cq, uint64_t id, enum ibv_wc_status status);
#define expect_stamp_of(...) TRACED(expect_stamp_of(__VA_ARGS__))
#define expect_stamp(cq) expect_stamp_of(cq, 0, IBV_WC_SUCCESS)
/* Posts an empty SEND, and the receive for it. */
void start_exchange(struct end *from);
long device_ticks(struct end *end);
void step_clock(clockid_t clock, long seconds);

/* stream.c: SENDs of many sizes, as fast as the queues allow, each one checked. */
struct stream {
	struct end *from;
	unsigned int count;
	unsigned int posted, completed, offered, received;
};

/* Does what can be done without waiting; true once the stream has finished. */
bool advance(struct stream *stream);

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Direct verbs: what roxide offers beyond libibverbs. Link with -lroxide, which
 * also makes the program use roxide's provider. See Documentation/provider.md.
 *
 * A function that returns a pointer sets errno, and one that returns an int
 * returns 0 or an errno. EOPNOTSUPP means that another provider made the object.
 * @size is the size of the caller's structure, so that structures can grow.
 */
#ifndef INFINIBAND_ROXIDEDV_H
#define INFINIBAND_ROXIDEDV_H

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Whether roxide's provider serves @device. */
bool roxidedv_is_supported(struct ibv_device *device);

enum roxidedv_clock_source {
	ROXIDEDV_CLOCK_SOFTWARE = 0,
	ROXIDEDV_CLOCK_HARDWARE = 1,
};

struct roxidedv_device_attr {
	uint32_t clock_source;	/* where completion timestamps come from */
};

int roxidedv_query_device(struct ibv_context *context, struct roxidedv_device_attr *attr,
			  size_t size);

/*
 * Fault rules and strict mode for @context alone, which need no privilege: see
 * Documentation/faults.md and strict.md. @rules holds lines of the kind that a device's
 * `faults` file takes. A function that fills @text writes as many bytes as fit, then a NUL.
 */
int roxidedv_add_faults(struct ibv_context *context, const char *rules);
/* A line for each rule, with how often it has matched and fired. */
int roxidedv_list_faults(struct ibv_context *context, char *text, size_t size);
int roxidedv_set_strict(struct ibv_context *context, bool on, uint64_t seed);
/* The reports of misuse since either of those was first set. @count and @text may be NULL. */
int roxidedv_get_reports(struct ibv_context *context, uint64_t *count, char *text, size_t size);
/* The lines that say why verbs and requests have failed since then. */
int roxidedv_get_causes(struct ibv_context *context, char *text, size_t size);

/* With neither flag, the module's user_dim parameter decides. */
enum roxidedv_cq_flags {
	ROXIDEDV_CQ_WITH_DIM = 1 << 0,
	ROXIDEDV_CQ_WITHOUT_DIM = 1 << 1,
};

/* ibv_create_cq_ex(), with flags. */
struct ibv_cq_ex *roxidedv_create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr,
				     uint32_t flags);

/*
 * Whether the stamp of the completion that is being polled was converted to the
 * NIC's clock, not made by the NIC. Call it where ibv_wc_read_*() may be called.
 */
bool roxidedv_wc_stamp_is_converted(struct ibv_cq_ex *cq);

enum roxidedv_qp_flags {
	/* The kernel watches the send ring, so no way of posting makes a system call. */
	ROXIDEDV_QP_MEMORY_DOORBELL = 1 << 0,
};

/* ibv_create_qp_ex(), with flags. */
struct ibv_qp *roxidedv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
				  uint32_t flags);

/* What a datagram's send entry calls @ah. */
int roxidedv_get_ah_number(struct ibv_ah *ah, uint32_t *number);

/* A queue's memory. It is valid until the queue is destroyed. */
struct roxidedv_ring {
	void *mapping;		/* the pages that hold all of the following */
	size_t mapping_size;
	void *entries;
	uint32_t *producer;	/* the doorbell of a send or receive ring */
	uint32_t *consumer;	/* the doorbell record of a CQ */
	const uint32_t *state;	/* enum ibv_qp_state, in a QP's rings */
	uint32_t stride;	/* bytes from one entry to the next */
	uint32_t slots;		/* a power of two; one always stays empty */
	uint32_t max_sge;
	uint32_t max_inline;
};

/* Either ring may be NULL. The receive ring of a QP that has an SRQ is all zero. */
int roxidedv_get_qp_rings(struct ibv_qp *qp, struct roxidedv_ring *send,
			  struct roxidedv_ring *receive, size_t size);

/* From then on, ibv_resize_cq() fails with EBUSY. */
int roxidedv_get_cq_ring(struct ibv_cq *cq, struct roxidedv_ring *ring, size_t size);

struct roxidedv_send_entry {
	uint64_t wr_id;
	union {
		uint32_t remote_srqn;	/* On an XRC send QP. */
		uint32_t reserved0;
	};
	uint32_t opcode;	/* enum ibv_wr_opcode */
	uint32_t send_flags;	/* enum ibv_send_flags */
	union {
		__be32 imm_data;
		uint32_t invalidate_rkey;
	};
	union {
		struct {
			uint64_t remote_addr;
			uint32_t rkey;
		} rdma;
		struct {
			uint64_t remote_addr;
			uint64_t compare_add;
			uint64_t swap;
			uint32_t rkey;
		} atomic;
		struct {
			uint64_t remote_addr;
			uint32_t reserved;
			uint32_t rkey;
			uint8_t type;
			uint8_t level;
		} flush;
		struct {
			uint32_t remote_qpn;
			uint32_t remote_qkey;
			uint32_t reserved;
			uint32_t ah_number;
		} ud;
		struct {
			uint64_t addr;
			uint64_t length;
			uint32_t mr_lkey;
			uint32_t mw_rkey;
			uint32_t new_rkey;
			uint32_t access;
		} bind;
	};
	uint8_t reserved1[128];
	uint32_t length;	/* of inline data, a flush or an atomic write */
	uint32_t reserved2[2];
	uint32_t num_sge;
	uint32_t reserved3[2];
	struct ibv_sge sge[];	/* or the inline data */
};

struct roxidedv_recv_entry {
	uint64_t wr_id;
	uint32_t reserved0[5];
	uint32_t num_sge;
	uint32_t reserved1[2];
	struct ibv_sge sge[];
};

enum roxidedv_cqe_marks {
	ROXIDEDV_CQE_OWNER = 1 << 0,	/* set on the ring's first lap; flips with each */
	ROXIDEDV_CQE_STAMP_CONVERTED = 1 << 1,
};

struct roxidedv_cqe {
	uint64_t wr_id;
	uint32_t status;	/* enum ibv_wc_status */
	uint32_t opcode;	/* enum ibv_wc_opcode */
	uint32_t vendor_err;
	uint32_t byte_len;
	union {
		__be32 imm_data;
		uint32_t invalidated_rkey;
	};
	uint32_t qp_num;
	uint32_t src_qp;
	uint32_t wc_flags;	/* enum ibv_wc_flags */
	uint16_t pkey_index;
	uint16_t slid;
	uint8_t sl;
	uint8_t dlid_path_bits;
	uint8_t port_num;
	uint8_t marks;
	uint64_t ticks;		/* these two only in a CQ that asked for timestamps */
	uint64_t wallclock_ns;
};

/*
 * The rest only reads and writes memory, and takes no lock. All its state is in
 * the rings, so it and the ordinary verbs can take turns on a queue.
 */
#define ROXIDEDV_INLINE static inline __attribute__((always_inline))

ROXIDEDV_INLINE void *roxidedv_slot(const struct roxidedv_ring *ring, uint32_t index)
{
	return (char *)ring->entries + (size_t)(index & (ring->slots - 1)) * ring->stride;
}

/* The free entry @ahead places past the last one posted, or NULL if there is none. */
ROXIDEDV_INLINE void *roxidedv_free_entry(const struct roxidedv_ring *ring, uint32_t ahead)
{
	uint32_t producer = __atomic_load_n(ring->producer, __ATOMIC_RELAXED);
	uint32_t consumer = __atomic_load_n(ring->consumer, __ATOMIC_ACQUIRE);
	uint32_t room = (consumer - producer - 1) & (ring->slots - 1);

	return ahead < room ? roxidedv_slot(ring, producer + ahead) : NULL;
}

/* A request with one buffer. The caller adds its opcode's arguments, such as entry->rdma. */
ROXIDEDV_INLINE void roxidedv_fill_send(struct roxidedv_send_entry *entry, uint64_t wr_id,
					enum ibv_wr_opcode opcode, uint32_t send_flags,
					uint32_t lkey, uint64_t addr, uint32_t length)
{
	entry->wr_id = wr_id;
	entry->opcode = opcode;
	entry->send_flags = send_flags;
	entry->num_sge = 1;
	entry->sge[0].addr = addr;
	entry->sge[0].length = length;
	entry->sge[0].lkey = lkey;
}

ROXIDEDV_INLINE void roxidedv_fill_recv(struct roxidedv_recv_entry *entry, uint64_t wr_id,
					uint32_t lkey, uint64_t addr, uint32_t length)
{
	entry->wr_id = wr_id;
	entry->num_sge = 1;
	entry->sge[0].addr = addr;
	entry->sge[0].length = length;
	entry->sge[0].lkey = lkey;
}

/* Posts @count filled entries. Sends start by this alone only with ROXIDEDV_QP_MEMORY_DOORBELL. */
ROXIDEDV_INLINE void roxidedv_ring_doorbell(const struct roxidedv_ring *ring, uint32_t count)
{
	uint32_t producer = __atomic_load_n(ring->producer, __ATOMIC_RELAXED);

	__atomic_store_n(ring->producer, (producer + count) & (ring->slots - 1), __ATOMIC_RELEASE);
}

/* The oldest completion, or NULL if its owner bit says that it has not come yet. */
ROXIDEDV_INLINE const struct roxidedv_cqe *roxidedv_peek_cqe(const struct roxidedv_ring *ring)
{
	uint32_t taken = __atomic_load_n(ring->consumer, __ATOMIC_RELAXED);
	const struct roxidedv_cqe *cqe = (const struct roxidedv_cqe *)roxidedv_slot(ring, taken);
	bool owner = __atomic_load_n(&cqe->marks, __ATOMIC_ACQUIRE) & ROXIDEDV_CQE_OWNER;

	return owner == !(taken & ring->slots) ? cqe : NULL;
}

/* Gives the kernel back the entry that roxidedv_peek_cqe() returned. */
ROXIDEDV_INLINE void roxidedv_release_cqe(const struct roxidedv_ring *ring)
{
	uint32_t taken = __atomic_load_n(ring->consumer, __ATOMIC_RELAXED);

	__atomic_store_n(ring->consumer, taken + 1, __ATOMIC_RELEASE);
}

#ifdef __cplusplus
}
#endif

#endif

// SPDX-License-Identifier: GPL-2.0
/*
 * The program of Documentation/tutorial.md, which has a mistake. It sends itself three numbers over
 * a QP that is connected to itself, and adds them up.
 *
 *	reuse DEVICE GID-INDEX
 */
#include <err.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT 3

#define must(call) do { if (call) errx(1, "%s failed", #call); } while (0)

static struct {
	int out, in[COUNT];
} data;

static struct ibv_context *open_device(const char *name)
{
	for (struct ibv_device **device = ibv_get_device_list(NULL); device && *device; device++)
		if (!strcmp(ibv_get_device_name(*device), name))
			return ibv_open_device(*device);
	return NULL;
}

static void connect_to_itself(struct ibv_qp *qp, int gid_index)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.path_mtu = IBV_MTU_256,
		.dest_qp_num = qp->qp_num,
		.ah_attr = { .is_global = 1, .port_num = 1, .grh = { .sgid_index = gid_index } },
		.timeout = 16,
		.retry_cnt = 7,
	};

	must(ibv_query_gid(qp->context, 1, gid_index, &attr.ah_attr.grh.dgid));
	must(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	must(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
			   IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	must(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
			   IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}

static void post_receive(struct ibv_qp *qp, struct ibv_mr *mr, int *number)
{
	struct ibv_sge sge = { (uintptr_t)number, sizeof(*number), mr->lkey };
	struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };

	must(ibv_post_recv(qp, &wr, &bad));
}

static void post_send(struct ibv_qp *qp, struct ibv_mr *mr, int *number)
{
	struct ibv_sge sge = { (uintptr_t)number, sizeof(*number), mr->lkey };
	struct ibv_send_wr *bad, wr = { .wr_id = *number, .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND };

	must(ibv_post_send(qp, &wr, &bad));
}

static void wait_for(struct ibv_cq *cq, int completions)
{
	struct ibv_wc wc;

	while (completions) {
		int found = ibv_poll_cq(cq, 1, &wc);

		if (found < 0 || (found && wc.status != IBV_WC_SUCCESS))
			errx(1, "a request failed: %s", found < 0 ? "the CQ" : ibv_wc_status_str(wc.status));
		completions -= found;
	}
}

int main(int argc, char **argv)
{
	struct ibv_qp_init_attr init = { .qp_type = IBV_QPT_RC, .cap = { COUNT, COUNT, 1, 1, 0 }, .sq_sig_all = 1 };
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	struct ibv_qp *qp;
	int sum = 0;

	if (argc != 3)
		errx(2, "usage: reuse DEVICE GID-INDEX");
	must(!(context = open_device(argv[1])));
	must(!(pd = ibv_alloc_pd(context)));
	must(!(mr = ibv_reg_mr(pd, &data, sizeof(data), IBV_ACCESS_LOCAL_WRITE)));
	must(!(init.send_cq = ibv_create_cq(context, COUNT, NULL, NULL, 0)));
	must(!(init.recv_cq = ibv_create_cq(context, COUNT, NULL, NULL, 0)));
	must(!(qp = ibv_create_qp(pd, &init)));
	connect_to_itself(qp, atoi(argv[2]));
	for (int i = 0; i < COUNT; i++)
		post_receive(qp, mr, &data.in[i]);

	for (int i = 1; i <= COUNT; i++) {
		data.out = i;
		post_send(qp, mr, &data.out);
	}
	wait_for(init.send_cq, COUNT);

	wait_for(init.recv_cq, COUNT);
	for (int i = 0; i < COUNT; i++)
		sum += data.in[i];
	printf("1 + 2 + 3 = %d\n", sum);

	must(ibv_destroy_qp(qp) || ibv_destroy_cq(init.recv_cq) || ibv_destroy_cq(init.send_cq));
	must(ibv_dereg_mr(mr) || ibv_dealloc_pd(pd) || ibv_close_device(context));
	return sum != 6;
}

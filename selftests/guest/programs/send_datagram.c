// SPDX-License-Identifier: GPL-2.0
/*
 * send_datagram DEVICE GID-INDEX DESTINATION-GID FLOW-LABEL
 * Sends one empty UD message, to a QP that does not exist.
 */
#include <arpa/inet.h>
#include <err.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>

#define NO_SUCH_QP 2

static struct ibv_context *open_device(const char *name)
{
	for (struct ibv_device **device = ibv_get_device_list(NULL); device && *device; device++)
		if (!strcmp(ibv_get_device_name(*device), name))
			return ibv_open_device(*device);
	return NULL;
}

static struct ibv_qp *ready_qp(struct ibv_pd *pd, struct ibv_cq *cq)
{
	struct ibv_qp_init_attr create = {
		.qp_type = IBV_QPT_UD, .send_cq = cq, .recv_cq = cq, .sq_sig_all = 1,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1 },
	};
	const int needed[] = { IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN };
	struct ibv_qp *qp = cq && pd ? ibv_create_qp(pd, &create) : NULL;

	for (int step = 0; step < 3; step++) {
		struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT + step, .port_num = 1 };

		if (!qp || ibv_modify_qp(qp, &attr, IBV_QP_STATE | needed[step]))
			errx(2, "cannot make a QP");
	}
	return qp;
}

int main(int argc, char **argv)
{
	struct ibv_ah_attr path = { .is_global = 1, .port_num = 1, .grh.hop_limit = 64 };
	struct ibv_send_wr send = { .opcode = IBV_WR_SEND, .wr.ud.remote_qpn = NO_SUCH_QP }, *bad;
	struct ibv_context *context;
	struct ibv_qp *qp;
	struct ibv_wc wc;

	if (argc != 5 || inet_pton(AF_INET6, argv[3], &path.grh.dgid) != 1)
		errx(2, "usage: send_datagram DEVICE GID-INDEX DESTINATION-GID FLOW-LABEL");
	path.grh.sgid_index = atoi(argv[2]);
	path.grh.flow_label = atoi(argv[4]);
	context = open_device(argv[1]);
	if (!context)
		errx(2, "cannot open %s", argv[1]);

	qp = ready_qp(ibv_alloc_pd(context), ibv_create_cq(context, 1, NULL, NULL, 0));
	send.wr.ud.ah = ibv_create_ah(qp->pd, &path);
	if (!send.wr.ud.ah)
		err(1, "ibv_create_ah");
	if (ibv_post_send(qp, &send, &bad))
		errx(1, "cannot post");
	while (ibv_poll_cq(qp->send_cq, 1, &wc) == 0)
		;
	return wc.status != IBV_WC_SUCCESS;
}

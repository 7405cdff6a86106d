// SPDX-License-Identifier: GPL-2.0
/*
 * set_path DEVICE GID-INDEX DESTINATION-GID|none PATH-MTU
 * Gives a new RC QP this path, and prints the errno, which stock tools hide.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>

static struct ibv_context *open_device(const char *name)
{
	for (struct ibv_device **device = ibv_get_device_list(NULL); device && *device; device++)
		if (!strcmp(ibv_get_device_name(*device), name))
			return ibv_open_device(*device);
	return NULL;
}

static struct ibv_qp *new_qp(struct ibv_context *context)
{
	struct ibv_cq *cq = ibv_create_cq(context, 1, NULL, NULL, 0);
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_qp_init_attr create = {
		.qp_type = IBV_QPT_RC,
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1 },
	};
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	struct ibv_qp *qp = cq && pd ? ibv_create_qp(pd, &create) : NULL;

	if (!qp || ibv_modify_qp(qp, &init, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
					    IBV_QP_ACCESS_FLAGS))
		errx(2, "cannot make a QP");
	return qp;
}

int main(int argc, char **argv)
{
	struct ibv_qp_attr path = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = IBV_MTU_256,
		.dest_qp_num = 2,
		.ah_attr = { .port_num = 1, .grh.hop_limit = 1 },
	};
	struct ibv_context *context;

	if (argc != 5)
		errx(2, "usage: set_path DEVICE GID-INDEX DESTINATION-GID|none PATH-MTU");
	context = open_device(argv[1]);
	if (!context)
		errx(2, "cannot open %s", argv[1]);

	path.ah_attr.grh.sgid_index = atoi(argv[2]);
	path.ah_attr.is_global = strcmp(argv[3], "none") != 0;
	if (path.ah_attr.is_global && inet_pton(AF_INET6, argv[3], &path.ah_attr.grh.dgid) != 1)
		errx(2, "%s is not a GID", argv[3]);
	for (int bytes = atoi(argv[4]); bytes > 256; bytes /= 2)
		path.path_mtu++;

	errno = ibv_modify_qp(new_qp(context), &path,
			      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
			      IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	if (errno)
		err(1, "ibv_modify_qp");
	return 0;
}

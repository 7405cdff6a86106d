# SPDX-License-Identifier: GPL-2.0
"""A live QP with a buffer of random bytes."""

import random

from bed import Device, equal, eventually, gid_of
from pyverbs import enums
from pyverbs.addr import AH, GID, AHAttr, GlobalRoute
from pyverbs.cq import CQ, WC
from pyverbs.mr import MR
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.wr import SGE, RecvWR, SendWR

BUFFER = 8192
MTU = 1024
PSN = 1000
QKEY = 0x1234
REMOTE_ACCESS = (
    enums.IBV_ACCESS_REMOTE_READ
    | enums.IBV_ACCESS_REMOTE_WRITE
    | enums.IBV_ACCESS_REMOTE_ATOMIC
)


class Endpoint:
    def __init__(
        self, device: Device, version: int = 4, kind: int = enums.IBV_QPT_RC
    ) -> None:
        self.device = device
        self.version = version
        self.datagram = kind == enums.IBV_QPT_UD
        self.address = device.address[version]
        self.cq = CQ(device.context, 16)
        self.mr = MR(device.pd, BUFFER, enums.IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS)
        self.write(random.randbytes(BUFFER))
        init = QPInitAttr(kind, scq=self.cq, rcq=self.cq, cap=QPCap(4, 4))
        self.qp = QP(device.pd, init)

    def connect(self, address: str, qpn: int, **route: int) -> None:
        index = self.device.gid_index(self.version)
        grh = GlobalRoute(GID(gid_of(address)), sgid_index=index, **route)
        path = AHAttr(is_global=1, gr=grh)
        attr = QPAttr(path_mtu=enums.IBV_MTU_1024)
        attr.ah_attr = path
        attr.dest_qp_num = self.peer_qpn = qpn
        attr.sq_psn = attr.rq_psn = PSN
        attr.qkey = QKEY
        attr.qp_access_flags = REMOTE_ACCESS
        attr.max_rd_atomic = attr.max_dest_rd_atomic = 4
        attr.retry_cnt = attr.rnr_retry = 7
        attr.min_rnr_timer = 14
        # No ACK timeout: a packet is sent again only if a case asks for that.
        attr.timeout = 0
        self.qp.to_rts(attr)
        if self.datagram:
            self.ah = AH(self.device.pd, attr=path)

    def read(self, length: int = BUFFER, at: int = 0) -> bytes:
        return bytes(self.mr.read(length, at))

    def write(self, data: bytes) -> None:
        self.mr.write(data, len(data))

    def post_recv(self) -> None:
        self.qp.post_recv(
            RecvWR(num_sge=1, sg=[SGE(self.mr.buf, BUFFER, self.mr.lkey)])
        )

    def post(self, opcode: int, length: int, target: MR | None = None) -> None:
        piece = SGE(self.mr.buf, length, self.mr.lkey)
        request = SendWR(opcode=opcode, num_sge=1, sg=[piece])
        if self.datagram:
            request.set_wr_ud(self.ah, self.peer_qpn, QKEY)
        elif target:
            request.set_wr_rdma(target.rkey, target.buf)
        self.qp.post_send(request)

    def completions(self) -> list[WC]:
        return list(self.cq.poll(1)[1])

    def completion(self) -> WC:
        """Waits for a successful one."""
        (wc,) = eventually(self.completions)
        equal(wc.status, enums.IBV_WC_SUCCESS)
        return wc

/* SPDX-License-Identifier: GPL-2.0 */
/* Trace events, which the kernel takes only in C. drivers/softrdma/trace.rs calls them. */

#undef TRACE_SYSTEM
#define TRACE_SYSTEM roxide

#if !defined(ROXIDE_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define ROXIDE_TRACE_H

#include <linux/tracepoint.h>

TRACE_EVENT(roxide_post,
	TP_PROTO(const char *dev, u32 qpn, u64 wr_id, u32 opcode, const char *name, u32 length),
	TP_ARGS(dev, qpn, wr_id, opcode, name, length),
	TP_STRUCT__entry(__string(dev, dev) __field(u32, qpn) __field(u64, wr_id)
			 __field(u32, opcode) __string(name, name) __field(u32, length)),
	TP_fast_assign(__assign_str(dev); __entry->qpn = qpn; __entry->wr_id = wr_id;
		       __entry->opcode = opcode; __assign_str(name); __entry->length = length;),
	TP_printk("dev=%s qpn=%u wr_id=0x%llx opcode=%u (%s) length=%u", __get_str(dev),
		  __entry->qpn, __entry->wr_id, __entry->opcode, __get_str(name), __entry->length));

TRACE_EVENT(roxide_completion,
	TP_PROTO(const char *dev, u32 qpn, u64 wr_id, u32 opcode, u32 status, const char *name,
		 u32 length),
	TP_ARGS(dev, qpn, wr_id, opcode, status, name, length),
	TP_STRUCT__entry(__string(dev, dev) __field(u32, qpn) __field(u64, wr_id)
			 __field(u32, opcode) __field(u32, status) __string(name, name)
			 __field(u32, length)),
	TP_fast_assign(__assign_str(dev); __entry->qpn = qpn; __entry->wr_id = wr_id;
		       __entry->opcode = opcode; __entry->status = status; __assign_str(name);
		       __entry->length = length;),
	TP_printk("dev=%s qpn=%u wr_id=0x%llx opcode=%u status=%u (%s) length=%u", __get_str(dev),
		  __entry->qpn, __entry->wr_id, __entry->opcode, __entry->status, __get_str(name),
		  __entry->length));

#define PACKET_PROTO TP_PROTO(const char *dev, u32 qpn, u32 dest_qpn, u8 opcode, const char *name, \
			      u32 psn, u32 length)
#define PACKET_ARGS TP_ARGS(dev, qpn, dest_qpn, opcode, name, psn, length)

DECLARE_EVENT_CLASS(roxide_packet, PACKET_PROTO, PACKET_ARGS,
	TP_STRUCT__entry(__string(dev, dev) __field(u32, qpn) __field(u32, dest_qpn)
			 __field(u8, opcode) __string(name, name) __field(u32, psn)
			 __field(u32, length)),
	TP_fast_assign(__assign_str(dev); __entry->qpn = qpn; __entry->dest_qpn = dest_qpn;
		       __entry->opcode = opcode; __assign_str(name); __entry->psn = psn;
		       __entry->length = length;),
	TP_printk("dev=%s qpn=%u dest_qpn=%u opcode=0x%02x (%s) psn=%u length=%u", __get_str(dev),
		  __entry->qpn, __entry->dest_qpn, __entry->opcode, __get_str(name), __entry->psn,
		  __entry->length));
DEFINE_EVENT(roxide_packet, roxide_packet_out, PACKET_PROTO, PACKET_ARGS);
DEFINE_EVENT(roxide_packet, roxide_packet_in, PACKET_PROTO, PACKET_ARGS);

#define REASON_PROTO TP_PROTO(const char *dev, u32 qpn, const char *reason)
#define REASON_ARGS TP_ARGS(dev, qpn, reason)

DECLARE_EVENT_CLASS(roxide_reason, REASON_PROTO, REASON_ARGS,
	TP_STRUCT__entry(__string(dev, dev) __field(u32, qpn) __string(reason, reason)),
	TP_fast_assign(__assign_str(dev); __entry->qpn = qpn; __assign_str(reason);),
	TP_printk("dev=%s qpn=%u reason=%s", __get_str(dev), __entry->qpn, __get_str(reason)));
DEFINE_EVENT(roxide_reason, roxide_drop, REASON_PROTO, REASON_ARGS);
DEFINE_EVENT(roxide_reason, roxide_fault, REASON_PROTO, REASON_ARGS);
DEFINE_EVENT(roxide_reason, roxide_misuse, REASON_PROTO, REASON_ARGS);

TRACE_EVENT(roxide_retransmit,
	TP_PROTO(const char *dev, u32 qpn, u32 psn, const char *reason),
	TP_ARGS(dev, qpn, psn, reason),
	TP_STRUCT__entry(__string(dev, dev) __field(u32, qpn) __field(u32, psn)
			 __string(reason, reason)),
	TP_fast_assign(__assign_str(dev); __entry->qpn = qpn; __entry->psn = psn;
		       __assign_str(reason);),
	TP_printk("dev=%s qpn=%u psn=%u reason=%s", __get_str(dev), __entry->qpn, __entry->psn,
		  __get_str(reason)));

TRACE_EVENT(roxide_state,
	TP_PROTO(const char *dev, u32 qpn, const char *from, const char *to),
	TP_ARGS(dev, qpn, from, to),
	TP_STRUCT__entry(__string(dev, dev) __field(u32, qpn) __string(from, from) __string(to, to)),
	TP_fast_assign(__assign_str(dev); __entry->qpn = qpn; __assign_str(from); __assign_str(to);),
	TP_printk("dev=%s qpn=%u from=%s to=%s", __get_str(dev), __entry->qpn, __get_str(from),
		  __get_str(to)));

TRACE_EVENT(roxide_dim,
	TP_PROTO(const char *dev, u32 cq, u16 count, u16 period_us),
	TP_ARGS(dev, cq, count, period_us),
	TP_STRUCT__entry(__string(dev, dev) __field(u32, cq) __field(u16, count)
			 __field(u16, period_us)),
	TP_fast_assign(__assign_str(dev); __entry->cq = cq; __entry->count = count;
		       __entry->period_us = period_us;),
	TP_printk("dev=%s cq=%u count=%u period_us=%u", __get_str(dev), __entry->cq, __entry->count,
		  __entry->period_us));

#endif

#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>

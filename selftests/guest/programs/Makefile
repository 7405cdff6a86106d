# SPDX-License-Identifier: GPL-2.0
# The small programs that the guest suites run. Runs inside the root.

OUT ?= ../../../build/selftests
CFLAGS := -O2 -Wall -Wextra -Werror

all: $(OUT)/set_path $(OUT)/mpi_exchange

$(OUT)/set_path: LDLIBS := -libverbs
$(OUT)/mpi_exchange: override CC := mpicc

$(OUT)/%: %.c
	@mkdir -p $(OUT)
	$(CC) $(CFLAGS) -o $@ $< $(LDLIBS)

.PHONY: all

# SPDX-License-Identifier: GPL-2.0
# Builds the examples against the provider in PROVIDER_DIR, or else an installed one.

OUT ?= ../build/examples
PROVIDER_DIR ?= ../build/provider

CFLAGS := -O2 -g -Wall -Wextra -Werror -pthread
CPPFLAGS := -D_GNU_SOURCE -I../drivers/provider/include
LDLIBS := -L$(PROVIDER_DIR) -Wl,-rpath,'$$ORIGIN:$(abspath $(PROVIDER_DIR))' -lroxide -libverbs -lrdmacm

programs := $(OUT)/remote_memory $(OUT)/latency_probe
shared := $(addprefix $(OUT)/,connection.o by_socket.o by_cm.o memory.o post.o error.o)

all: $(programs) $(OUT)/reuse $(OUT)/reuse_fixed

$(OUT)/remote_memory: $(OUT)/agent.o

$(programs): %: %.o $(shared)
	$(CC) $(CFLAGS) -o $@ $^ $(LDLIBS)

# These need only libibverbs, so they run on whichever provider it finds.
$(OUT)/reuse: reuse.c
$(OUT)/reuse_fixed: $(OUT)/reuse_fixed.c
$(OUT)/reuse $(OUT)/reuse_fixed:
	@mkdir -p $(OUT)
	$(CC) $(CFLAGS) -o $@ $^ -libverbs

$(OUT)/reuse_fixed.c: reuse.c ../Documentation/tutorial.md
	@mkdir -p $(OUT)
	sed -n '/^```diff/,/^```$$/p' $(word 2,$^) | patch --quiet --output $@ $<

$(OUT)/%.o: %.c example.h Makefile
	@mkdir -p $(OUT)
	$(CC) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

.PHONY: all

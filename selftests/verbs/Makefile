# SPDX-License-Identifier: GPL-2.0
# Builds the verbs test program. LINUX is a kernel source tree, for kselftest.h.

LINUX ?= /cache/linux
OUT ?= ../../build/selftests

# Overriding initialisers is how a case changes one default of the fixture.
CFLAGS := -O2 -g -Wall -Wextra -Werror -Wno-override-init -pthread
CPPFLAGS := -D_GNU_SOURCE -MMD -MP -Ilib -isystem $(LINUX)/tools/testing/selftests
LDLIBS := -libverbs -lrdmacm

objects := $(patsubst %.c,$(OUT)/verbs.objects/%.o,$(sort $(wildcard lib/*.c cases/*.c)))

$(OUT)/verbs: $(objects)
	@echo "  LD      $(@F)"
	@$(CC) $(CFLAGS) -o $@ $^ $(LDLIBS)

$(OUT)/verbs.objects/%.o: %.c Makefile
	@echo "  CC      $<"
	@mkdir -p $(@D)
	@$(CC) $(CPPFLAGS) $(CFLAGS) -DTOPIC='"$(*F)"' -c -o $@ $<

-include $(objects:.o=.d)

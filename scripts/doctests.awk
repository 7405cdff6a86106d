# SPDX-License-Identifier: GPL-2.0
# Makes a KUnit suite of the examples in the doc comments of Rust files. The
# kernel's own tools for that take only the `kernel` crate.

BEGIN { print "#[kunit_tests(roxide_doctests)]\nmod doctests {\nuse kernel::prelude::*;" }

/^ *\/\/[\/!] ```$/ {
	is_open = !is_open
	name = FILENAME
	gsub(/.*drivers\/|\.rs$/, "", name)
	gsub(/\//, "_", name)
	print is_open ? "#[test]\nfn " name "_" FNR "() -> Result {" : "Ok(())\n}"
	next
}

is_open && !/Ok::<\(\), Error>\(\(\)\)/ {
	sub(/^ *\/\/[\/!] ?(# )?/, "")
	print
}

END { print "}" }

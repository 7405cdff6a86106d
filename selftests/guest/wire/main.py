# SPDX-License-Identifier: GPL-2.0
"""main.py NETDEV FAR_MAC FAR NEAR

Runs the wire cases and prints KTAP. FAR and NEAR are DEVICE,IPV4,IPV6; this
process is in NEAR's namespace, where NETDEV leads to FAR.
"""

import os
import re
import sys
import traceback
from collections.abc import Callable

import capture
import peer
from bed import Bed, Skip


def run(number: int, name: str, case: Callable[[Bed], None], bed: Bed) -> bool:
    bed.tap.drain()
    try:
        case(bed)
    except Skip as reason:
        print(f"ok {number} {name} # SKIP {reason}")
    except Exception:  # noqa: BLE001 - whatever went wrong fails only this case
        for line in traceback.format_exc().splitlines():
            print(f"# {line}")
        print(f"not ok {number} {name}")
        return False
    else:
        print(f"ok {number} {name}")
    return True


def main() -> int:
    bed = Bed(*sys.argv[1:])
    only = re.compile(os.environ.get("ONLY", "."))
    cases = [
        (f"{module.__name__}.{name.removeprefix('test_')}", case)
        for module in (capture, peer)
        for name, case in vars(module).items()
        if name.startswith("test_")
    ]
    cases = [(name, case) for name, case in cases if only.search(name)]

    print(f"TAP version 13\n1..{len(cases)}")
    results = [run(n, name, case, bed) for n, (name, case) in enumerate(cases, 1)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    # pyverbs can crash while the interpreter frees its objects in no order.
    os._exit(main())

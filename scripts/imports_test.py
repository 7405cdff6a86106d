#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Shows on small crates what imports.py takes for a circle, and what it does not."""

import tempfile
import unittest
from pathlib import Path

from imports import circles

TWO = "mod a; mod b;"


def has_circle(**sources: str) -> bool:
    """Each keyword names a file, with `_` for a slash."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in sources.items():
            file = Path(folder, name.replace("_", "/") + ".rs")
            file.parent.mkdir(exist_ok=True)
            file.write_text(text)
        return any(circles(Path(folder, "root.rs")))


class Circles(unittest.TestCase):
    def test_each_way_to_name_a_sibling_counts(self) -> None:
        for back in (
            "use crate::a::A;",
            "use super::{a::{self as c}};",
            "fn f() { crate::a::g() }",
            "mod inner { use super::super::a::*; }",
            "use crate::Exported;",
            "crate::exported!();",
        ):
            with self.subTest(back):
                root = TWO + "pub use a::A as Exported;"
                a = "use crate::b::B; macro_rules! exported { () => {} }"
                self.assertTrue(has_circle(root=root, a=a, b=back))
                self.assertFalse(has_circle(root=root, a=a.partition(";")[2], b=back))

    def test_a_child_may_not_use_the_parent_that_uses_it(self) -> None:
        self.assertTrue(has_circle(root="mod a; type R = a::A;", a="use super::R;"))

    def test_a_path_attribute_is_followed(self) -> None:
        root = '#[path = "b.rs"] mod a; type R = a::A;'
        self.assertTrue(has_circle(root=root, b="use super::R;"))

    def test_an_inline_module_may_have_files(self) -> None:
        root = "mod a { mod low; pub use low::L; } mod b;"
        b = "use crate::a::L;"
        self.assertTrue(has_circle(root=root, a_low="use crate::b::B;", b=b))
        self.assertFalse(has_circle(root=root, a_low="", b=b))

    def test_modules_may_not_use_each_other_through_their_children(self) -> None:
        self.assertTrue(
            has_circle(
                root=TWO,
                a="mod low; mod high;",
                a_low="",
                a_high="use crate::b::B;",
                b="use crate::a::low::L;",
            )
        )

    def test_comments_strings_visibility_and_inline_tests_do_not_count(self) -> None:
        for text in (
            "/// See [`crate::R`].",
            "const S: &str = \"crate::R\"; const C: char = '}';",
            "pub(in crate::a) struct A;",
            "mod tests { use super::*; }",
        ):
            with self.subTest(text):
                self.assertFalse(has_circle(root="mod a; type R = a::A;", a=text))


if __name__ == "__main__":
    unittest.main()

# ruff: noqa: F821 (lit defines `config` and `lit_config`)
import shlex

import lit.formats

config.name = "rewrite"
config.suffixes = [".mlir"]
config.test_format = lit.formats.ShTest()
config.test_exec_root = lit_config.params["output"]
config.substitutions += [
    ("%opt", shlex.quote(lit_config.params["opt"])),
    ("%check", shlex.quote(lit_config.params["filecheck"])),
]

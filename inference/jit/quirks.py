"""Where compiling leans on the insides of llvmlite, and what happens if those change."""

from typing import Any

from llvmlite import binding


def free_pass_manager(manager: Any) -> None:
    """`close` alone leaks half a megabyte, since an empty `_dispose` hides the real one."""
    if dispose := getattr(binding.NewPassManager, "_dispose", None):
        dispose(manager)
        manager.detach()
    manager.close()

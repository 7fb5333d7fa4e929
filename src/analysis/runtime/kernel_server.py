"""One process imports the libraries once and forks a fresh kernel for each notebook, which saves seconds on each.

It runs no notebook itself, so no kernel inherits anything from another. It and its kernels end when the runner does.
"""

import gc
import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NoReturn

CAN_FORK = sys.platform == "linux"  # Windows cannot, and macOS's own libraries are not safe after a fork
YOUNG_OBJECTS = 50_000  # between collections: imports, figures and tables make many objects, and little garbage


class KernelServer:
    def __init__(self, environment: Mapping[str, str], modules: Sequence[str]) -> None:
        """Each module is imported at the start. One written `module:function` has that function called as well."""
        self.environment = dict(environment)
        self._modules = modules
        self._process: subprocess.Popen[str] | None = None

    def start(self) -> None:
        """Begin the imports, while the caller does something else."""
        if CAN_FORK and self._process is None:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *self._modules],
                env=self.environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
                start_new_session=True,  # Ctrl-C is the runner's to handle
            )

    def fork(self, arguments: Sequence[str], modules: Sequence[str], cwd: Path, log: Path) -> int:
        """Start a kernel in which these modules are already imported, and return its process ID."""
        self.start()
        assert self._process and self._process.stdin and self._process.stdout
        print(json.dumps([arguments, modules, str(cwd), str(log)]), file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise ChildProcessError("The process that starts the kernels died, most often for lack of memory.")
        return int(answer)

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.communicate()
            self._process = None


def _serve(common: Sequence[str]) -> None:
    answers, kernels = os.fdopen(os.dup(1), "w"), []
    os.dup2(2, 1)  # so that a library that prints cannot garble an answer
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    gc.disable()
    try:
        _import(common)
        for line in sys.stdin:
            arguments, modules, cwd, log = json.loads(line)
            _import(modules)
            gc.freeze()  # the kernel's collector then neither scans nor copies what it inherits
            if (kernel := os.fork()) == 0:
                answers.close()
                _become_kernel(arguments, cwd, log)
            kernels.append(kernel)
            print(kernel, file=answers, flush=True)
    finally:
        for kernel in kernels:  # none has been waited for, so none of these IDs can have passed to another process
            os.kill(kernel, signal.SIGKILL)
            os.waitpid(kernel, 0)
        os._exit(0)


def _import(modules: Sequence[str]) -> None:
    for module in modules:
        with suppress(Exception):  # the notebook meets the same error, and reports it with its cell
            name, _, function = module.partition(":")
            imported = import_module(name)
            if function:
                getattr(imported, function)()


def _become_kernel(arguments: list[str], cwd: str, log: str) -> NoReturn:
    try:
        os.setsid()
        os.chdir(cwd)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        output = os.open(log, os.O_WRONLY | os.O_APPEND)
        for stream, target in enumerate([os.open(os.devnull, os.O_RDONLY), output, output]):
            os.dup2(target, stream)
        gc.enable()
        gc.set_threshold(YOUNG_OBJECTS)
        sys.argv[1:] = [*arguments, f"--IPKernelApp.parent_handle={os.getppid()}"]
        import_module("ipykernel.kernelapp").launch_new_instance()
    finally:
        os._exit(0)


if __name__ == "__main__":
    _serve(sys.argv[1:])

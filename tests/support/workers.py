"""A worker for the child process tests."""

import os
import subprocess
import sys
import time

from config.errors import CoterieError


class Worker:
    def pid(self, call):
        print("native libraries print")
        return os.getpid()

    def wait(self, call, obey):
        call.emit("started")
        call.cancelled.wait() if obey else time.sleep(600)

    def read_input(self, call):
        program = subprocess.run([sys.executable, "-Sc", "print(len(open(0).read()))"], stdout=subprocess.PIPE)
        return [os.read(0, 1).decode(), sys.stdin.read(), int(program.stdout)]

    def crash(self, call):
        os.abort()

    def refuse(self, call):
        raise CoterieError("No, and here is why.")

    def bug(self, call):
        raise ValueError("a prompt, perhaps")

    def hoard(self, call):
        return len(bytearray(4 * 2**30))

"""A worker for the child process tests."""

import os
import time

from config.errors import CoterieError


class Worker:
    def pid(self, call):
        print("native libraries print")
        return os.getpid()

    def wait(self, call, obey):
        call.emit("started")
        call.cancelled.wait() if obey else time.sleep(600)

    def crash(self, call):
        os.abort()

    def refuse(self, call):
        raise CoterieError("No, and here is why.")

    def bug(self, call):
        raise ValueError("a prompt, perhaps")

    def hoard(self, call):
        return len(bytearray(4 * 2**30))

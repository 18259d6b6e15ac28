"""A backend whose choice names the way in which it fails."""

import os
import signal

from socore.backend import CompiledGrammar, Description, Matcher, hookimpl


class Broken(CompiledGrammar, Matcher):
    """It passes its trial in a compile worker, which asks for one mask."""

    begun = False

    def matcher(self):
        return Broken()

    def fill_mask(self, row):
        if self.begun:
            raise RuntimeError("The mask is broken.")
        row[:] = -1

    def accept(self, token):
        self.begun = True
        return True


@hookimpl
def describe():
    return Description(priority=-1000, abilities={"choice"})


@hookimpl
def validate_grammar():
    return []


@hookimpl
def compile(constraint):
    if "killed" in repr(constraint):
        os.kill(os.getpid(), signal.SIGKILL)
    if "raises" in repr(constraint):
        raise RuntimeError("The compiler is broken.")
    return Broken()

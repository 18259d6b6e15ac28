"""A backend whose choice names the way in which it fails."""

import os
import signal

from socore.backend import CompiledGrammar, Description, Matcher, hookimpl


class Broken(CompiledGrammar, Matcher):
    def matcher(self):
        return self

    def fill_mask(self, row):
        raise RuntimeError("The mask is broken.")

    def accept(self, token):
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

"""Which policies a reply has, and in which order they are asked."""

from socore._engine.reply.policies.budget import Budget
from socore._engine.reply.policies.calls import CallOrAnswer
from socore._engine.reply.policies.json_values import JsonValues
from socore._engine.reply.policies.omission import Omission
from socore._engine.reply.policies.options import Options
from socore._engine.reply.policies.policy import Policy
from socore._engine.reply.policies.quotes import Quotes
from socore._engine.reply.policies.repair import Repair
from socore._engine.reply.policies.text import WholeText, is_one_text
from socore._engine.reply.policies.value_ends import ValueEnds
from socore._engine.reply.view import ReplyView


def policies_for(reply: ReplyView, repair: Repair) -> list[Policy]:
    job = reply.job
    policies: list[Policy] = [repair]
    if job.decide or job.confidence:
        policies.append(Options(reply))
    if job.source:
        policies.append(Quotes(reply, job.source))
    if is_one_text(reply.prepared.constraint):
        policies.append(WholeText(reply))
    else:
        policies += [ValueEnds(reply), JsonValues(reply), Omission(reply)]
    if job.call_triggers:
        policies.append(CallOrAnswer(reply))
    if job.finish_within_budget:
        policies.append(Budget(reply, list(policies)))
    return policies

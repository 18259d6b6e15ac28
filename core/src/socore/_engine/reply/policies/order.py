"""Which policies a reply has, and in which order they are asked."""

from socore._engine.reply.policies.amounts import Amounts
from socore._engine.reply.policies.budget import Budget
from socore._engine.reply.policies.calls import CallOrAnswer
from socore._engine.reply.policies.choices import Choices
from socore._engine.reply.policies.containers import Containers
from socore._engine.reply.policies.escapes import Escapes
from socore._engine.reply.policies.omission import Omission
from socore._engine.reply.policies.options import Options
from socore._engine.reply.policies.policy import Policy
from socore._engine.reply.policies.quotes import Quotes
from socore._engine.reply.policies.repair import Repair
from socore._engine.reply.policies.scalars import Scalars
from socore._engine.reply.policies.text import WholeText
from socore._engine.reply.policies.value_ends import ValueEnds
from socore._engine.reply.view import ReplyView
from socore._plugins.constraint import Grammar, Regex, choice_options, nodes


def policies_for(reply: ReplyView, repair: Repair) -> list[Policy]:
    job, constraint = reply.job, reply.prepared.constraint
    policies: list[Policy] = [repair]
    if job.decide or job.confidence:
        policies.append(Options(reply))
    if reply.prepared.route.expectations:
        policies.append(Escapes(reply))
        if job.source:
            policies.append(Quotes(reply, job.source))
        policies += [ValueEnds(reply), Scalars(reply), Amounts(reply), Containers(reply), Omission(reply)]
    if isinstance(constraint, Regex | Grammar):
        policies.append(WholeText(reply))
    elif any(choice_options(node) for node in nodes(constraint)):
        policies.append(Choices(reply))
    if job.call_triggers:
        policies.append(CallOrAnswer(reply))
    if job.finish_within_budget:
        policies.append(Budget(reply, list(policies)))
    return policies

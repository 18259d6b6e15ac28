"""Turns a conversation into a prompt and a constraint, and the reply's text into content and tool calls."""

from socore._api.chat.plan import Chat, ChatPlan
from socore._api.chat.reader import CallArguments, CallStart, Content, Piece, ReplyReader

__all__ = ["CallArguments", "CallStart", "Chat", "ChatPlan", "Content", "Piece", "ReplyReader"]

"""Turns a conversation into a prompt and a constraint, and the reply's text into content and tool calls."""

from socore._api.chat.prompt import Chat, ChatPrompt
from socore._api.chat.reader import CallArguments, CallStart, Content, ContentReader, Piece

__all__ = ["CallArguments", "CallStart", "Chat", "ChatPrompt", "Content", "ContentReader", "Piece"]

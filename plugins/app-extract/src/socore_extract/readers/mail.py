"""An email as one document: its heading, its body, and then its attachments."""

import email
import email.policy
import mimetypes
from collections.abc import Callable
from email.message import EmailMessage
from pathlib import PurePath
from typing import TypeAlias, cast

from socore_extract.files import RowError
from socore_extract.readers.pictures import picture_text
from socore_extract.readers.reading import Reading

ReadFile: TypeAlias = Callable[[Reading, str, bytes, str | None], None]

_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_SIGNATURES = ("pkcs7-signature", "x-pkcs7-signature", "pgp-signature")
_ENCRYPTED = ("encrypted", "pkcs7-mime", "x-pkcs7-mime")


def read_mail(reading: Reading, data: bytes, read_file: ReadFile) -> None:
    message = email.message_from_bytes(data.removeprefix(b"\xef\xbb\xbf"), policy=email.policy.default)
    if not message.keys():
        raise RowError("is not an email: it has no headers")
    _read_message(reading, message, read_file)


def _read_message(reading: Reading, message: EmailMessage, read_file: ReadFile) -> None:
    reading.add("\n".join(f"{name}: {message[name]}" for name in _HEADERS if message[name]))
    _read_part(reading, message, read_file)


def _read_part(reading: Reading, part: EmailMessage, read_file: ReadFile) -> None:
    kind, subtype = part.get_content_maintype(), part.get_content_subtype()
    if subtype in _SIGNATURES:
        return
    if subtype in _ENCRYPTED:
        reading.fail("is sealed with S/MIME or PGP. Open it in a mail program, and save what it has")
    elif not part.is_multipart():
        _read_leaf(reading, part, read_file)
    elif kind == "message":
        for message in cast(list[EmailMessage], part.get_payload()):
            _read_message(reading, message, read_file)
    else:
        parts = cast(list[EmailMessage], part.get_payload())
        if subtype == "alternative":  # A mail program shows the HTML, and the plain text may be only a stub.
            plain = [each for each in parts if each.get_content_type() == "text/plain"]
            rich = [each for each in parts if each.is_multipart() or each.get_content_type() == "text/html"]
            parts = [each for each in parts if not rich or each not in plain]
        if any(type(defect).__name__ == "CloseBoundaryNotFoundDefect" for defect in part.defects):
            reading.fail("is cut short, and may lack attachments")
        for each in parts:
            _read_part(reading, each, read_file)


def _read_leaf(reading: Reading, part: EmailMessage, read_file: ReadFile) -> None:
    data, name = cast(bytes, part.get_payload(decode=True)), part.get_filename()
    suffix = mimetypes.guess_extension(part.get_content_type()) or ""
    if not name and part.get_content_maintype() == "text":
        try:
            if part.get_content_subtype() != "css":
                read_file(reading, f"body{suffix}", data, part.get_content_charset())
        except RowError as error:
            reading.fail(f"its body {error}")
        return
    name = name or f"unnamed{suffix}"
    if part.get_content_maintype() == "image" and not part.is_attachment() and len(data) < 50_000:
        reading.add(picture_text(reading, data, name))  # A logo or a signature, and no page.
        return
    with reading.attachment(name):
        read_file(reading, name if PurePath(name).suffix else name + suffix, data, part.get_content_charset())

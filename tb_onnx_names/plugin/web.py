"""What every route shares: one method, no request of another site, a bounded body, and errors as JSON."""

import json
import logging
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import urlsplit
from wsgiref.types import WSGIApplication

import msgspec
from tensorboard.backend import http_util
from werkzeug import Request, Response
from werkzeug.exceptions import BadRequest, Forbidden, HTTPException, MethodNotAllowed, RequestEntityTooLarge

from tb_onnx_names.errors import ExportError
from tb_onnx_names.plugin import hosts
from tb_onnx_names.plugin.messages import for_the_tab
from tb_onnx_names.plugin.protocol import Refusal
from tb_onnx_names.plugin.settings import Settings

MAX_BODY_BYTES = 256 * 1024
PROOF_HEADER = "X-Onnx-Names"
OWN_FAULT = "The ONNX tab met a fault of its own. TensorBoard's log has the details."

Handler = Callable[[Request], Response | msgspec.Struct]

_logger = logging.getLogger(__name__)
_Body = TypeVar("_Body")


def route(method: str, handler: Handler, settings: Settings) -> WSGIApplication:
    """Makes a WSGI application of a handler that returns a `Response`, or a struct to send as JSON."""

    @Request.application
    def application(request: Request) -> Response:
        try:
            if request.method != method and (request.method, method) != ("HEAD", "GET"):
                raise MethodNotAllowed(description=f"This route takes only {method}.")
            hosts.refuse_foreign(request, settings.allowed_hosts)
            _refuse_cross_site(request)
            answer, status = handler(request), 200
        except ExportError as error:
            # A browser logs any other status as a fault of the page.
            answer, status = Refusal(for_the_tab(str(error), settings)), 200
        except HTTPException as error:
            answer, status = Refusal(str(error.description)), error.code or 400
        except Exception:
            _logger.exception("The ONNX tab could not answer %r", request.path)
            answer, status = Refusal(OWN_FAULT), 500
        if isinstance(answer, Response):
            return answer
        allow = [("Allow", method)] if status == MethodNotAllowed.code else None
        # Not by msgspec, which refuses the lone surrogates of a file name that is not UTF-8.
        text = json.dumps(msgspec.to_builtins(answer))
        return http_util.Respond(request, text, "application/json", code=status, headers=allow)

    return application


def body(request: Request, kind: type[_Body]) -> _Body:
    if (request.content_length or 0) > MAX_BODY_BYTES or len(data := _read(request)) > MAX_BODY_BYTES:
        raise RequestEntityTooLarge(f"A request may hold {MAX_BODY_BYTES // 1024} KB at most.")
    return decoded(data, kind)


def decoded(data: bytes | str, kind: type[_Body]) -> _Body:
    try:
        return msgspec.json.decode(data, type=kind)
    except (ValueError, RecursionError) as error:
        raise BadRequest(f"This request cannot be read: {error}.") from error


def _read(request: Request) -> bytes:
    # A chunked body states no length, and is cut off here.
    request.max_content_length = MAX_BODY_BYTES + 1
    try:
        return request.get_data()
    except OSError as error:
        raise BadRequest("This request's body is broken.") from error


def _refuse_cross_site(request: Request) -> None:
    # The browser's own verdict survives any proxy, but it is sent only to https and localhost.
    site = request.headers.get("Sec-Fetch-Site")
    if site not in (None, "same-origin", "none"):
        raise Forbidden("Requests from other sites are refused.")
    if site is None and request.origin is not None and not _is_own(request.origin, request):
        raise Forbidden(
            "Requests from other sites are refused. If a proxy stands before TensorBoard, have it pass the browser's "
            "host on, as Host or X-Forwarded-Host."
        )
    # No form can add a header, and no script of another site can without a preflight, which we never grant.
    if request.method == "POST" and PROOF_HEADER not in request.headers:
        raise Forbidden(f"A POST needs the header {PROOF_HEADER}, to show that no other site sent it.")


def _is_own(origin: str, request: Request) -> bool:
    try:
        sender = urlsplit(origin)
        port = sender.port or {"http": 80, "https": 443}.get(sender.scheme)
        # A proxy may pass the host on without its port, as nginx's $host does.
        return sender.hostname is not None and any(
            own.hostname == sender.hostname and own.port in (None, port)
            for own in (urlsplit("//" + host) for host in hosts.asked_for(request))
        )
    except ValueError:
        return False

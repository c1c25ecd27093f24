from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.utils.deprecation import MiddlewareMixin
from django.utils.http import url_has_allowed_host_and_scheme

from chartsift.errors import ConflictError, UserError
from chartsift.web.error_pages import error_response


class PrivateByDefault(MiddlewareMixin):
    """No proxy or browser keeps a response, unless its view says otherwise, and no other site may embed one."""

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        response.headers.setdefault("Cache-Control", "private, no-store")
        response.headers.setdefault("Cross-Origin-Resource-Policy", "same-origin")
        return response


class ShowUserErrors(MiddlewareMixin):
    """Shows the message of a `UserError` that a page let through."""

    def process_request(self, request: HttpRequest) -> HttpResponse | None:
        # PostgreSQL rejects NUL in text, so it is refused before any view runs.
        if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
            return error_response(request, 400, "The address holds a NUL character.")
        if request.content_type == "application/x-www-form-urlencoded" and b"%00" in request.body:
            return error_response(request, 400, "The form holds a NUL character.")
        return None

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, UserError):
            return None
        came_from = request.headers.get("Referer", "")
        is_plain_form = request.method == "POST" and not request.headers.get("HX-Request")
        if is_plain_form and url_has_allowed_host_and_scheme(came_from, request.get_host()):
            messages.error(request, str(error))
            return redirect(came_from)
        return error_response(request, 409 if isinstance(error, ConflictError) else 400, str(error))

"""Error responses: JSON for the API, a line of text for htmx, and otherwise a page."""

import sys

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string

from chartsift.outages import outage_in

NOT_FOUND = "There is nothing at this address, or your roles do not let you open it."
CODES = {
    400: "invalid",
    401: "not_signed_in",
    403: "forbidden",
    404: "not_found",
    409: "conflict",
    429: "too_fast",
    500: "server_error",
    503: "unavailable",
}
TITLES = {404: "Not found", 500: "Server error", 503: "Temporarily unavailable"}


def error_body(status: int, message: str, fields: dict[str, str] | None = None) -> dict[str, object]:
    return {"error": {"code": CODES.get(status, "refused"), "message": message, "fields": fields or {}}}


def error_response(request: HttpRequest, status: int, message: str) -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse(error_body(status, message), status=status)
    if request.headers.get("HX-Request"):
        return HttpResponse(message, status=status, content_type="text/plain; charset=utf-8")
    # Rendered without the request, so that it needs no database.
    page = render_to_string("error.html", {"title": TITLES.get(status, "That did not work"), "message": message})
    return HttpResponse(page, status=status)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return error_response(request, 400, "The request is malformed, too large, or for another host. Nothing changed.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return error_response(request, 404, NOT_FOUND)


def server_error(request: HttpRequest) -> HttpResponse:
    if outage := outage_in(sys.exception()):
        advice = "Nothing that you saved is lost. Try again in a minute, or tell your administrator."
        response = error_response(request, 503, f"{outage} {advice}")
        response["Retry-After"] = "30"
        return response
    message = "ChartSift failed on this request. Nothing that you saved is lost. Try again, or tell your administrator."
    return error_response(request, 500, message)


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    return error_response(request, 403, "This form is out of date, so nothing changed. Reload it and try again.")

"""`tickline.wsgi`, on applications that use no framework."""

import io
import time
from concurrent.futures import ThreadPoolExecutor
from wsgiref.util import FileWrapper, setup_testing_defaults
from wsgiref.validate import validator

import pytest

import tickline
from support.apps import call_wsgi, route_counts, routes_of
from support.recording import record, spans


def answering(body, status="200 OK"):
    def app(environ, start_response):
        start_response(status, [("Content-Type", "text/plain")])
        return body()

    return tickline.wsgi(app)


def test_a_request_is_a_span_with_its_status():
    app = answering(lambda: [b"no"], "503 Service Unavailable")
    trace = record(lambda: call_wsgi(app, "/a", "POST", **{"tickline.route": "/<name>"}))
    assert [x["args"]["status"] for x in spans(trace, "POST /<name>")] == [503]
    assert routes_of(trace)["POST /<name>"].errors == 1


def test_the_wrapper_keeps_to_the_standard():
    setup_testing_defaults(environ := {"QUERY_STRING": ""})
    app = validator(answering(lambda: [b"a", b"b"]))
    with tickline.profile():
        assert call_wsgi(app, **environ) == (b"ab", "200 OK")


def test_a_request_lasts_until_its_body_has_been_sent():
    def body():
        yield b"a"
        with tickline.span("second part"):
            yield b"b"

    trace = record(lambda: call_wsgi(answering(body)))
    (request,), (part,) = spans(trace, "GET (no route)"), spans(trace, "second part")
    assert request["end_ns"] >= part["end_ns"]


def test_a_body_is_closed_once_even_if_the_client_goes_away():
    class Body(list):
        closes = 0

        def close(self):
            self.closes += 1

    body = Body([b"a", b"b"])
    with tickline.profile() as profile:
        given = answering(lambda: body)({"REQUEST_METHOD": "GET"}, lambda *_: None)
        assert (len(given), next(iter(given))) == (2, b"a")
        given.close()
    assert body.closes == 1
    assert route_counts(profile.trace) == {"GET (no route)": 1}


def test_a_server_gets_its_own_file_wrapper_back():
    file, environ = io.BytesIO(b"a"), {"REQUEST_METHOD": "GET", "wsgi.file_wrapper": FileWrapper}
    with tickline.profile() as profile:
        given = answering(lambda: FileWrapper(file))(environ, lambda *_: None)
        assert type(given) is FileWrapper
        given.close()
    assert file.closed
    assert route_counts(profile.trace) == {"GET (no route)": 1}


def test_an_exception_reaches_the_server_and_counts_as_an_error():
    with tickline.profile() as profile, pytest.raises(ZeroDivisionError):
        call_wsgi(tickline.wsgi(lambda environ, start_response: 1 / 0))
    assert routes_of(profile.trace)["GET (no route)"].errors == 1


def test_requests_on_many_threads_are_each_counted_once():
    app = tickline.wsgi(answering(lambda: time.sleep(0.001) or [b"a"]))
    with tickline.profile() as profile, ThreadPoolExecutor(8) as pool:
        assert {*pool.map(lambda _: call_wsgi(app), range(200))} == {(b"a", "200 OK")}
    assert route_counts(profile.trace) == {"GET (no route)": 200}

"""`tickline.wsgi`, on applications that use no framework."""

import contextvars
import gc
import io
import time
import weakref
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


def test_an_exception_in_the_body_reaches_the_server_and_counts_as_an_error():
    def app(environ, start_response):
        yield 1 / 0

    with tickline.profile() as profile, pytest.raises(ZeroDivisionError):
        call_wsgi(tickline.wsgi(app))
    assert routes_of(profile.trace)["GET (no route)"].errors == 1


@pytest.mark.parametrize("status", [None, b"200 OK", "", "OK", "-12 No", "\udc80"])
def test_a_malformed_status_is_left_for_the_server_to_refuse(status):
    with tickline.profile() as profile:
        assert call_wsgi(answering(list, status)) == (b"", status)
    assert routes_of(profile.trace)["GET (no route)"].errors == 0


@pytest.mark.parametrize("is_file", [False, True])
def test_a_body_that_refers_to_its_stand_ins_is_collected(is_file):
    class Body:
        def __iter__(self):
            return iter([b"a"])

        def close(self):
            pass

    def app(environ, start_response):
        (body := Body()).start_response = environ["start"] = start_response
        bodies.add(body)
        return body

    bodies = weakref.WeakSet()
    with tickline.profile():
        environ = {"wsgi.file_wrapper": Body} if is_file else {}
        environ["given"] = given = tickline.wsgi(app)(environ, print)
        environ["chunks"] = iter(given)
    assert len(bodies) == 1
    del environ, given
    gc.collect()
    assert len(bodies) == 0


def test_a_context_that_outlives_its_request_does_not_hide_later_ones():
    contexts = []

    @tickline.wsgi
    def app(environ, start_response):
        contexts.append(contextvars.copy_context())
        start_response("200 OK", [])
        return [b""]

    with tickline.profile() as prof:
        call_wsgi(app)
        contexts[0].run(call_wsgi, app)
    assert route_counts(prof.trace) == {"GET (no route)": 2}

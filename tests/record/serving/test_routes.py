"""A request is named by its route's pattern, and nothing that a client sent is recorded."""

import asyncio

import pytest

import tickline
from support.apps import call_asgi, route_counts
from support.recording import run_script

SECRET = "hunter2"


def names_after(folder, work):
    with tickline.profile(capture_dir=folder, calls="own") as profile:
        work()
    assert not any(SECRET.encode() in path.read_bytes() for path in folder.iterdir())
    return list(route_counts(profile.trace))


@pytest.fixture(scope="module")
def site():
    fastapi = pytest.importorskip("fastapi")
    from starlette.applications import Starlette
    from starlette.responses import PlainTextResponse
    from starlette.routing import Route

    app, router, inner = fastapi.FastAPI(), fastapi.APIRouter(), fastapi.FastAPI()
    for holder in (app, router, inner):
        holder.get("/items/{item}")(lambda item: item)
    app.include_router(router, prefix="/shops/{shop}")
    app.mount("/tenants/{tenant}", inner)
    app.mount("/plain", Starlette(routes=[Route("/{page}", lambda _: PlainTextResponse(""))]))
    app.mount("/static", PlainTextResponse(""))

    @app.middleware("http")
    async def passes_on(request, call_next):
        return await call_next(request)

    return tickline.asgi(app)


@pytest.mark.parametrize(
    ("method", "path", "name"),
    [
        ("GET", "/items/@?key=@", "GET /items/{item}"),
        ("GET", "/shops/@/items/@", "GET /shops/{shop}/items/{item}"),
        ("GET", "/tenants/@/items/@", "GET /tenants/{tenant}/items/{item}"),
        ("GET", "/tenants/@/@", "GET /tenants/{tenant}/{path}"),
        ("GET", "/plain/@", "GET /plain/{page}"),
        ("GET", "/static/@/@.css", "GET /static/{path}"),
        ("GET", "/@", "GET (no route)"),
        ("@", "/@", "OTHER (no route)"),
    ],
)
def test_fastapi(site, tmp_path, method, path, name):
    method, path = (x.replace("@", SECRET) for x in (method, path))
    request = call_asgi(site, path, method, headers=[(b"cookie", SECRET.encode())])
    assert names_after(tmp_path, lambda: asyncio.run(request)) == [name]


@pytest.mark.parametrize(
    ("path", "name"),
    [("/shop/items/@?key=@", "GET /shop/items/<item>"), ("/@", "GET (no route)")],
)
def test_flask(tmp_path, path, name):
    flask = pytest.importorskip("flask")
    app, shop = flask.Flask(__name__), flask.Blueprint("shop", __name__)
    shop.add_url_rule("/items/<item>", "item", lambda item: item)
    app.register_blueprint(shop, url_prefix="/shop")
    app.wsgi_app, path = tickline.wsgi(app.wsgi_app), path.replace("@", SECRET)
    assert names_after(tmp_path, lambda: app.test_client().get(path, buffered=True)) == [name]


DJANGO = """
    import asyncio, sys, django, tickline
    from django.conf import settings
    from django.http import HttpResponse
    from django.urls import include, path, re_path
    from wsgiref.util import setup_testing_defaults
    from support.apps import call_asgi, call_wsgi, route_counts

    settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"])
    view = lambda request, **values: HttpResponse()
    urlpatterns = [
        path("shops/<shop>/", include([path("items/<int:item>", view)])),
        re_path(r"^old/(?P<page>.+)$", view),
    ]
    from django.core.asgi import get_asgi_application
    from django.core.wsgi import get_wsgi_application
    wsgi, asgi = tickline.wsgi(get_wsgi_application()), tickline.asgi(get_asgi_application())
    with tickline.profile() as profile:
        for address in ("/shops/mine/items/7", "/old/page", "/missing"):
            setup_testing_defaults(environ := {})
            call_wsgi(wsgi, address, **environ)
            asyncio.run(call_asgi(asgi, address))
    print(sorted(route_counts(profile.trace).items()))
"""


def test_django_under_both_interfaces(tmp_path, request):
    pytest.importorskip("django")
    printed = run_script(tmp_path, DJANGO, env={"PYTHONPATH": request.config.rootpath / "tests"})
    names = ["GET (no route)", "GET /old/(?P<page>.+)", "GET /shops/<shop>/items/<int:item>"]
    assert printed.stdout.strip() == str([(name, 2) for name in names])


MAKES_A_PATTERN_OF_EACH_PATH = """
    import tickline

    def app(environ, start_response):
        start_response("200 OK", [])
        return []

    with tickline.profile() as profile:
        for number in range(5000):
            environ = {"REQUEST_METHOD": "GET", "tickline.route": f"/{number}"}
            tickline.wsgi(app)(environ, lambda *_: None).close()
    routes = tickline.requests(profile.trace).requests
    print(len(routes), sum(route.count for route in routes))
"""


def test_the_number_of_names_is_bounded(tmp_path):
    assert run_script(tmp_path, MAKES_A_PATTERN_OF_EACH_PATH).stdout.split() == ["2001", "5000"]

import time

import django
import httpx
import shop
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import models
from django.http import JsonResponse
from django.urls import path

DATABASE = {"ENGINE": "django.db.backends.sqlite3", "NAME": shop.DATABASE, "CONN_MAX_AGE": None}
settings.configure(
    ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="test", DATABASES={"default": DATABASE}
)
django.setup()
shared = httpx.Client()


class Author(models.Model):
    name = models.TextField()

    class Meta:
        app_label, db_table = "shop", "author"


class Book(models.Model):
    title = models.TextField()
    author = models.ForeignKey(Author, models.CASCADE)

    class Meta:
        app_label, db_table = "shop", "book"


class Sale(models.Model):
    customer = models.IntegerField()
    total = models.IntegerField()

    class Meta:
        app_label, db_table = "shop", "sale"


def rows(request):
    books = Book.objects.select_related("author") if shop.FIXED else Book.objects.all()
    found = []
    for book in books:
        found.append((book.title, book.author.name))  # planted: rows
    return JsonResponse({"books": len(found)})


def index(request, customer):
    totals = list(Sale.objects.filter(customer=customer).values_list("total"))  # planted: index
    return JsonResponse({"totals": totals})


def blocking(request):
    if not shop.FIXED:
        time.sleep(0.015)  # planted: blocking
    return JsonResponse({"sum": shop.compute(20_000)})


def client(request):
    if shop.FIXED:
        return JsonResponse({"text": shared.get(shop.BACKEND).text})
    with httpx.Client() as new:  # planted: client
        return JsonResponse({"text": new.get(shop.BACKEND).text})


urlpatterns = [
    path("hello", lambda request: JsonResponse({"hello": "world"})),
    path("rows", rows),
    path("index/<int:customer>", index),
    path("blocking", blocking),
    path("client", client),
    path("rare", lambda request: JsonResponse({"price": shop.price()})),
]
app = get_wsgi_application()

import time

import httpx
import shop
from flask import Flask

app = Flask(__name__)
shared = httpx.Client()


@app.get("/hello")
def hello():
    return {"hello": "world"}


@app.get("/work/<int:rounds>")
def work(rounds):
    return {"sum": shop.compute(rounds)}


@app.get("/switch/<threshold>")
def switch(threshold):
    return shop.switch(threshold)


@app.get("/rows")
def rows():
    return {"books": len(shop.books_with_authors())}


@app.get("/index/<int:customer>")
def index(customer):
    return shop.orders_of(customer)


@app.get("/blocking")
def blocking():
    if not shop.FIXED:
        time.sleep(0.015)  # planted: blocking
    return {"sum": shop.compute(20_000)}


@app.get("/client")
def client():
    if shop.FIXED:
        return shared.get(shop.BACKEND).text
    with httpx.Client() as new:  # planted: client
        return new.get(shop.BACKEND).text


@app.get("/rare")
def rare():
    return {"price": shop.price()}

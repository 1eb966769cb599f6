import asyncio
import time

import httpx
import shop
from fastapi import FastAPI

app = FastAPI()
shared = httpx.AsyncClient()


@app.get("/hello")
async def hello():
    return {"hello": "world"}


@app.get("/work/{rounds}")
async def work(rounds: int):
    return shop.compute(rounds)


@app.get("/sleep/{milliseconds}")
async def sleep(milliseconds: int):
    await asyncio.sleep(milliseconds / 1000)


@app.get("/switch/{threshold}")
async def switch(threshold: str):
    return shop.switch(threshold)


@app.get("/rows")
def rows():
    return len(shop.books_with_authors())


@app.get("/index/{customer}")
def index(customer: int):
    return shop.orders_of(customer)


@app.get("/blocking")
async def blocking():
    await asyncio.sleep(0.002)
    if shop.FIXED:
        await asyncio.to_thread(time.sleep, 0.015)
    else:
        time.sleep(0.015)  # planted: blocking
    return {}


async def fetch(seconds):
    await asyncio.sleep(seconds)
    return seconds


@app.get("/awaits")
async def awaits():
    if shop.FIXED:
        return await asyncio.gather(fetch(0.015), fetch(0.01), fetch(0.01))
    user = await fetch(0.015)  # planted: awaits
    basket = await fetch(0.01)
    offers = await fetch(0.01)
    return [user, basket, offers]


@app.get("/client")
async def client():
    if shop.FIXED:
        return (await shared.get(shop.BACKEND)).text
    async with httpx.AsyncClient() as new:  # planted: client
        return (await new.get(shop.BACKEND)).text


@app.get("/rare")
async def rare():
    return shop.price()

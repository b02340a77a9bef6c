import os

import psycopg
from fastapi import FastAPI, HTTPException
from tasks import Order, Receipt, bill

DATABASE_URL = os.environ["SLUICE_DATABASE_URL"]

with psycopg.connect(DATABASE_URL) as setup:
    setup.execute("create table if not exists orders (number numeric primary key, job bigint not null)")

api = FastAPI()


@api.post("/orders", status_code=202)
def place(order: Order) -> dict[str, int]:
    try:
        with psycopg.connect(DATABASE_URL) as db:  # The order and its job commit together, or neither does.
            job = bill.enqueue(db, order)
            db.execute("insert into orders values (%s, %s)", [order.number, job.id])
    except psycopg.errors.UniqueViolation:
        raise HTTPException(409, "an order has that number already") from None
    return {"job": job.id}


@api.get("/orders/{number}")
def receipt(number: int) -> Receipt:
    with psycopg.connect(DATABASE_URL, autocommit=True) as db:
        row = db.execute("select job from orders where number = %s", [number]).fetchone()
        if row is None:
            raise HTTPException(404, "no order has that number")
        try:
            return bill.handle(row[0]).result(db, timeout=5)
        except TimeoutError:
            raise HTTPException(503, "the order is not billed yet") from None

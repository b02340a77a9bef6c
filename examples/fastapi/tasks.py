from decimal import Decimal

from pydantic import BaseModel

import sluice

app = sluice.App("billing")


class Order(BaseModel):
    number: int
    prices: list[Decimal]


class Receipt(BaseModel):
    total: Decimal


@app.task(timeout=60)
def bill(order: Order) -> Receipt:
    return Receipt(total=sum(order.prices, Decimal()))


if __name__ == "__main__":
    app.run()

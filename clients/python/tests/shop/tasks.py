import asyncio
import logging
import multiprocessing
from decimal import Decimal
from pathlib import Path
from typing import Any

from asgiref.sync import sync_to_async
from django.db import connection, transaction
from django.dispatch import receiver

import sluice
from sluice.django._framework import base, signals


class OutOfStock(Exception):
    pass


def session() -> int:
    with connection.cursor() as cursor:
        cursor.execute("select pg_backend_pid()")
        return int(cursor.fetchone()[0])


@receiver([signals.task_started, signals.task_finished])
def record(task_result: Any, **_: object) -> None:
    if task_result.task.func is flaky.func:
        with connection.cursor() as cursor:
            cursor.execute("insert into signalled (job, status) values (%s, %s)", [task_result.id, task_result.status])


@base.task
def add(a: int, b: int = 0) -> dict[str, int]:
    return {"sum": a + b}


@base.task
async def session_of_async() -> int:
    logging.getLogger(__name__).info("asking")
    return await sync_to_async(session)()


@base.task(takes_context=True)
def flaky(context: Any, errors: int) -> list[object]:
    if context.attempt <= errors:
        raise OutOfStock("none: left") if context.attempt == 1 else KeyError("sku")
    return [context.task_result.id, context.attempt, len(context.task_result.errors)]


@base.task
def refuse() -> None:
    raise sluice.Failed("no such customer")


@base.task
def price() -> Decimal:
    return Decimal(1)


@base.task
def hang() -> None:
    with connection.cursor() as cursor:
        cursor.execute("select pg_sleep(600)")


@base.task
async def hang_async(mark: str) -> None:
    try:
        await asyncio.sleep(600)
    finally:
        await asyncio.to_thread(Path(mark).touch)


@base.task
def use_database() -> int:
    return session()


@base.task
def fork() -> list[int]:
    with transaction.atomic():
        before = session()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return [before, pool.apply(session), session()]


async def two_calls(_: sluice.AsyncAttempt) -> list[int]:
    first = await sync_to_async(session)()
    await asyncio.sleep(0.05)
    return [first, await sync_to_async(session)()]


app = sluice.App("shop-app", concurrency=4, grace=0, retry={"max_attempts": 1})
app.capability("shop-async")(two_calls)
app.capability("shop-plain")(lambda _: session())


@app.task(name="shop-double")
def double(amount: Decimal) -> Decimal:
    return 2 * amount

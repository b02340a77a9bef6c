import contextlib
import enum
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, Literal, NamedTuple, TypedDict
from uuid import UUID

import pydantic
import pytest
from cluster import Cluster
from conftest import Serve

import sluice
from sluice._json import decode, encode
from sluice._kept import read, write


class Carrier(enum.Enum):
    POST = "post"


@dataclass
class Receipt:
    total: Decimal
    paid_on: date
    note: str | None = None


class Address(TypedDict):
    street: str


class Point(NamedTuple):
    x: int
    y: float


class Label(pydantic.BaseModel):
    code: int = 0


@dataclass
class Parcel:
    to: Address
    days: frozenset[date]


class Stamp(pydantic.BaseModel):
    on: date

    @pydantic.model_validator(mode="before")
    @classmethod
    def tidy(cls, given: object) -> object:
        return given


RECEIPT = Receipt(Decimal("12345678901234567890.10"), date(2027, 1, 31))


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (list[Receipt], [RECEIPT]),
        (tuple[datetime, UUID, Carrier], (datetime(2027, 1, 31, 9, tzinfo=UTC), UUID(int=7), Carrier.POST)),
        (dict[int, Point | None], {1: Point(1, 2.5), 2: None}),
        (Address, {"street": "High"}),
        (Label, Label(code=7)),
        (list[Receipt | Label], [Label(code=7), RECEIPT]),
        (Parcel, Parcel({"street": "High"}, frozenset({date(2027, 1, 31)}))),
        (Stamp, Stamp(on=date(2027, 1, 31))),
        (dict[date, timedelta], {date(2027, 1, 31): timedelta(hours=2)}),
    ],
)
def test_a_value_comes_back_as_its_type(kind: object, value: object) -> None:
    back = read(kind, write(value, kind))
    assert (back, repr(back).replace("TzInfo(0)", "datetime.timezone.utc")) == (value, repr(value))


@pytest.mark.parametrize(
    ("kind", "kept", "fault"),
    [
        (Receipt, {"sum": "1", "paid_on": "2027-01-31"}, "it.total: Field required"),
        (Receipt, {"total": "1", "sum": "1", "paid_on": "2027-01-31"}, "it.sum: Unknown field"),
        (list[Receipt], [{"total": "1", "paid_on": "soon"}], r"it\[0\].paid_on: Input should be a valid date"),
        (Address, {}, "it.street: Field required"),
        (Address, None, "it: Input should be an object"),
        (Label, {"number": 7}, "it.number: Unknown field"),
        (Label, {"code": "7"}, "code"),
        (Point, [1], r"it(.y|\[1\]): .*required"),
        (int, True, "valid integer"),
        (int | None, "7", "valid integer"),
        (Literal[1], True, "should be 1"),
        (Carrier, "pigeon", "should be 'post'"),
    ],
)
def test_what_does_not_fit_is_named(kind: object, kept: object, fault: str) -> None:
    with pytest.raises(ValueError, match=fault):
        read(kind, kept)


@dataclass
class Refund(Receipt):
    pass


class Ledger(pydantic.BaseModel):
    entries: list[Receipt | Refund | Label]


@pytest.mark.parametrize(
    ("kind", "value", "fault"),
    [
        (Ledger, Ledger(entries=[Refund(Decimal(1), date.min)]), "a Refund would arrive as a Receipt"),
        (dict[str, Any], {"limit": float("inf")}, "inf has no form"),
        (pydantic.SecretStr, pydantic.SecretStr("hush"), "a secret"),
        (Any, {"token": pydantic.SecretStr("hush")}, "a secret"),
    ],
)
def test_a_value_that_would_come_back_as_another_is_refused(kind: object, value: object, fault: str) -> None:
    with pytest.raises(ValueError, match=fault):
        write(value, kind)


def test_numbers_keep_their_digits() -> None:
    text = '{"total":12345678901234567890.10,"paid_on":"2027-01-31","rates":[19.90,0.5]}'
    sent = pickle.loads(pickle.dumps(decode(text.encode())))
    assert encode(sent) == encode(write(sent, dict[str, Any])) == text
    assert repr(read(Receipt, sent, exact=False)) == repr(RECEIPT)
    assert repr(read(list[float], sent["rates"])) == "[19.9, 0.5]"


def charge() -> Receipt:
    return RECEIPT


def test_a_step_gives_its_annotated_type_in_every_attempt(cluster: Cluster, name: str, serve: Serve) -> None:
    seen = []

    def work(attempt: sluice.Attempt) -> None:
        seen.append((attempt.step("charge", charge), attempt.last_checkpoint_as(Receipt), attempt.step_key("charge")))
        if attempt.number == 1:
            attempt.checkpoint(RECEIPT)
            raise sluice.Snooze(0)

    serve(work)
    cluster.final(cluster.enqueue(name))
    assert seen == [(RECEIPT, None, seen[0][2]), (RECEIPT, RECEIPT, seen[0][2])]


@pytest.mark.parametrize(
    ("deployed", "reason"),
    [
        (lambda attempt: attempt.step("charge", charge), "step 'charge' does not fit Receipt"),
        (lambda attempt: attempt.sleep("charge", 1), "'charge' is kept as a step, not a sleep"),
        (lambda attempt: attempt.step("nap", charge), "'nap' is kept as a sleep, not a step"),
        (lambda attempt: attempt.wait_for("vetoed", name="decision"), "'decision' took the signal 'approved'"),
        (lambda attempt: attempt.last_checkpoint_as(str), "the checkpoint does not fit str"),
        (lambda attempt: attempt.step("print", object), "step 'print' cannot be sent"),
        (lambda attempt: attempt.step("print", lambda: "\0"), "step 'print' cannot be kept"),
    ],
)
def test_kept_state_that_does_not_fit_faults_the_job_even_if_it_is_caught(
    cluster: Cluster, name: str, serve: Serve, deployed: Callable[[sluice.Attempt], Any], reason: str
) -> None:
    shipped: list[int] = []

    def work(attempt: sluice.Attempt) -> None:
        if attempt.number == 1:
            attempt.step("charge", lambda: {"sum": "1", "paid_on": "2027-01-31"})
            attempt.sleep("nap", 0)
            attempt.wait_for("approved", name="decision")
            attempt.checkpoint(400)
            raise sluice.Snooze(0)
        with contextlib.suppress(Exception):
            deployed(attempt)
        with contextlib.suppress(Exception):
            attempt.step("ship", lambda: shipped.append(1))

    job_id = cluster.enqueue(name)
    sluice.signal(cluster.connection, job_id, "approved")
    serve(work)
    job = cluster.final(job_id)
    assert (job["state"], job["attempts"], shipped) == ("faulted", 2, [])
    assert reason in job["reason"]


def test_a_payload_may_have_more_fields_than_are_read() -> None:
    sent = [{"total": "1", "paid_on": "2027-01-31", "event": 81}]
    assert read(list[Receipt | None], sent, exact=False) == [Receipt(Decimal(1), date(2027, 1, 31))]
    with pytest.raises(ValueError, match=r"it\.total: Field required"):
        read(Receipt, {"sum": "1", "paid_on": "2027-01-31"}, exact=False)

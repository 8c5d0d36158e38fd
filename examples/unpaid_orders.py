"""A web service that raises an alert for each order that is still unpaid after 15 minutes.

    pip install fastapi uvicorn
    uvicorn examples.unpaid_orders:app

Open http://127.0.0.1:8000 in any number of browsers, then place an order and pay for it, or not:

    curl 127.0.0.1:8000/orders --json '{"order_id": "A1", "customer": "c-17", "cents": 1250}'
    curl 127.0.0.1:8000/payments --json '{"order_id": "A1"}'

Set PAY_WITHIN=10s to see an alert sooner, and CHECKPOINT=orders.db to keep the open orders
across a restart.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated

from fastapi import FastAPI, Request, WebSocket, WebSocketDisconnect
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse
from pydantic import BaseModel, Field

import streamtable as st
from streamtable import col
from streamtable.testing import ManualClock

Name = Annotated[str, Field(min_length=1, max_length=64)]


class Order(BaseModel):
    order_id: Name
    customer: Name
    cents: Annotated[int, Field(gt=0, lt=10**12)]


class Payment(BaseModel):
    order_id: Name


def unpaid(orders: st.Table, payments: st.Table, within: str) -> st.Table:
    """Give each order that has no payment, as soon as its time is up.

    Neither input has an `event_time`, so rows are dated as they arrive and the join goes by the
    clock, also when nothing is arriving. A payment may overtake its order by a minute.
    """
    return (
        orders.interval_join(payments.with_columns(paid=st.lit(True)), on="order_id", how="left")
        .between("-1m", within)
        .where(col("paid").is_null())
        .select("order_id", "customer", "cents", ordered_at=st.row_time())
    )


def create_app(
    within: str = "15m", checkpoint: str | None = None, clock: ManualClock | None = None
) -> FastAPI:
    """Make the service. A test passes a `clock`, so that it need not wait."""
    orders, payments, alerts = st.inbox(Order), st.inbox(Payment), st.outbox()
    flow = unpaid(orders.table, payments.table, within).into(alerts)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        # Leaving the block stops the job. Closing the inboxes instead would say that no payment
        # can ever come, and raise an alert for every open order.
        async with st.start(flow, checkpoint=checkpoint, clock=clock) as app.state.job:
            yield

    app = FastAPI(title="Unpaid orders", lifespan=lifespan)

    @app.post("/orders", status_code=202)
    async def place(order: Order) -> None:
        await orders.send(order)

    @app.post("/payments", status_code=202)
    async def pay(payment: Payment) -> None:
        await payments.send(payment)

    @app.websocket("/alerts")
    async def follow(browser: WebSocket) -> None:
        async with alerts.subscribe() as rows, asyncio.TaskGroup() as tasks:
            await browser.accept()
            forwarding = tasks.create_task(forward(rows, browser))
            # Only receiving shows that a browser has left while there is nothing to send.
            while (await browser.receive())["type"] != "websocket.disconnect":
                pass
            forwarding.cancel()

    @app.get("/stats", response_class=PlainTextResponse)
    async def stats() -> str:
        return str(app.state.job.stats())

    @app.get("/", response_class=HTMLResponse)
    async def page() -> str:
        return PAGE

    @app.exception_handler(RequestValidationError)
    async def refuse(request: Request, error: RequestValidationError) -> JSONResponse:
        # FastAPI's own answer quotes the input, and fails with a 500 if that holds a NaN.
        faults = [{"loc": fault["loc"], "msg": fault["msg"]} for fault in error.errors()]
        return JSONResponse({"detail": faults}, status_code=422)

    return app


async def forward(rows: AsyncIterator[dict[str, object]], browser: WebSocket) -> None:
    with suppress(WebSocketDisconnect):
        async for row in rows:
            await browser.send_text(st.to_json(row))


PAGE = """<!doctype html>
<title>Unpaid orders</title>
<h1>Unpaid orders</h1>
<ul></ul>
<script>
  new WebSocket(location.origin.replace("http", "ws") + "/alerts").onmessage = (message) => {
    const order = JSON.parse(message.data);
    const item = document.createElement("li");
    item.textContent = `${order.order_id} of ${order.customer}, placed at ${order.ordered_at}`;
    document.querySelector("ul").prepend(item);
  };
</script>
"""

app = create_app(os.environ.get("PAY_WITHIN", "15m"), os.environ.get("CHECKPOINT"))

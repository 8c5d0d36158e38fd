"""A web service that ranks players by the points that they scored in the last hour.

    pip install fastapi uvicorn
    uvicorn examples.leaderboard:app

Score some points, and read the leaders or one player's total:

    curl 127.0.0.1:8000/scores --json '{"player": "p-17", "points": 30}'
    curl 127.0.0.1:8000/leaders
    curl 127.0.0.1:8000/players/p-17

Set PERIOD=10s to see points expire sooner, and CHECKPOINT=scores.db to keep them across a restart.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

import streamtable as st
from streamtable import col
from streamtable.testing import ManualClock


class Score(BaseModel):
    player: Annotated[str, Field(min_length=1, max_length=64)]
    points: Annotated[int, Field(gt=0, lt=10**9)]


def create_app(
    period: str = "1h", checkpoint: str | None = None, clock: ManualClock | None = None
) -> FastAPI:
    """Make the service. A test passes a `clock`, so that it need not wait."""
    scores, players, leaders = st.inbox(Score), st.view(), st.view()
    totals = scores.table.recent(period).group_by("player").agg(points=col("points").sum())
    flows = totals.into(players), totals.top(10, by="points", rank="place").into(leaders)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with st.start(*flows, checkpoint=checkpoint, clock=clock) as app.state.job:
            yield

    app = FastAPI(title="Leaderboard", lifespan=lifespan)

    @app.post("/scores", status_code=202)
    async def add(score: Score) -> None:
        await scores.send(score)

    # These are async so that they run between the job's steps. A plain `def` would get a thread.
    @app.get("/leaders")
    async def top_ten() -> list[dict[str, Any]]:
        return leaders.rows()

    @app.get("/players/{player:path}")
    async def total(player: str) -> dict[str, Any]:
        if player not in players:
            raise HTTPException(404, f"That player has scored nothing in the last {period}.")
        return players[player]

    @app.exception_handler(RequestValidationError)
    async def refuse(request: Request, error: RequestValidationError) -> JSONResponse:
        # FastAPI's own answer quotes the input, and fails with a 500 if that holds a NaN.
        faults = [{"loc": fault["loc"], "msg": fault["msg"]} for fault in error.errors()]
        return JSONResponse({"detail": faults}, status_code=422)

    return app


app = create_app(os.environ.get("PERIOD", "1h"), os.environ.get("CHECKPOINT"))
